"""The pages of the manual whose examples need torch and the like."""

import pytest

from tests.test_docs import pages_with_examples, run_examples


@pytest.mark.parametrize("page", pages_with_examples(heavy=True), ids=lambda page: page.name)
def test_python_examples(here, page):
    run_examples(page)
