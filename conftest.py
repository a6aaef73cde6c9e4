"""What holds for every test and benchmark."""

import pytest


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="fail a test that would be skipped")


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    return _unskipped((yield), collector.config)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    return _unskipped((yield), item.config)


def _unskipped(report, config):
    if report.skipped and config.option.no_skips and not hasattr(report, "wasxfail"):
        report.outcome, report.longrepr = "failed", f"under --no-skips: {report.longrepr[2]}"
    return report


@pytest.fixture(autouse=True, scope="session")
def _cache_apart_from_the_users(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ROWDEAL_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        patch.delenv("ROWDEAL_CACHE_SIZE", raising=False)
        yield
