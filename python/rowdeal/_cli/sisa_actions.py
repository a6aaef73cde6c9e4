"""What each `rowdeal sisa` command does and prints."""

import dataclasses
import json
import os
import sys
from codecs import BOM_UTF8
from collections.abc import Callable
from typing import Any

import numpy as np

from rowdeal._errors import Error, FormatError
from rowdeal._jobs.options import runner_of
from rowdeal._jobs.row_list import RowFile
from rowdeal._numbers import plural
from rowdeal._output.destination import Destination
from rowdeal._report import listed, table
from rowdeal.sisa import Container, Finding, Plan
from rowdeal.sisa._container import created_for
from rowdeal.sisa._ledger import REAL

_DEAL_OPTIONS = ("shards", "slices", "seed", "contiguous", "groups", "risk")


def run(command: str, options: dict[str, Any]) -> None:
    if command == "create":
        _create(**options)
    else:
        container = Container.open(options.pop("path"), options.pop("label", REAL))
        _ACTIONS[command](container, **options)


def _create(
    path: str, src: Any = None, rows: Any = None, from_sharded: str = "", **options: Any
) -> None:
    deal = {name: options.pop(name) for name in _DEAL_OPTIONS if name in options}
    has_input = src or "column" in options
    reading: Any = {"quiet": False, **options}
    if from_sharded and (unused := deal.keys() - {"slices"}):
        raise ValueError(f"--{min(unused)} has no effect, since --from-sharded gives the deal")
    if not from_sharded and ("shards" not in deal or not (has_input or rows is not None)):
        raise ValueError("give --shards, and INPUT or --rows")
    for name in deal.keys() & {"groups", "risk"}:
        deal[name] = _per_row(deal[name], is_numbers=name == "risk")

    def create(count: Any) -> Container:
        if rows not in (None, count):
            raise ValueError(f"--rows is {rows:,}, but the input has {count:,}")
        if from_sharded:
            return Container.from_sharded(path, from_sharded, rows=count, **deal)
        return Container.create(path, count, **deal)

    container = created_for(src or None, reading, create) if has_input else create(rows)
    if not reading["quiet"]:
        print(f"Created {path}: {_shape(container)}", file=sys.stderr)


def _forget(
    container: Container,
    numbers: Any = None,
    rows: Any = None,
    group: Any = None,
    fork: str | None = None,
    json: bool = False,
    note: str = "",
    dry_run: bool = False,
) -> None:
    if sum(map(bool, (numbers, rows, group))) != 1:
        raise ValueError("give one of ROW..., --rows and --group")
    named: Any = _row_numbers(rows) if rows else numbers or None
    if rows and not len(named):
        raise FormatError(f"{rows} names no row")
    try:
        plan = container.forget(named, groups=group, dry_run=True)
    except IndexError as error:
        raise Error(f"{error}; nothing was recorded") from None
    if not dry_run:
        container = container if fork is None else container.fork(fork)
        plan = container.forget(named, groups=group, note=note)
    verb = f"Request {plan.request} forgets" if plan.request else "This would forget"
    _print(dataclasses.asdict(plan), _plan_lines(verb, plan), as_json=json)


def _plan_lines(verb: str, plan: Plan) -> list[str]:
    lead = f"{verb} {plural(plan.rows, 'more row')}."
    if not plan.restarts:
        return [f"{lead} That adds no retraining."]
    restarts = [(str(shard), str(slice)) for shard, slice in plan.restarts.items()]
    return [
        lead,
        *table([("shard", "retrain from slice"), *restarts], indent="  "),
        f"That costs {plan.cost:,.0f} rows an epoch against {plan.full_cost:,.0f} for full "
        f"retraining: {plan.speedup:.1f} times less.",
    ]


def _status(container: Container, since: int | None = None, json: bool = False) -> None:
    status = container.status()
    fields = "rows", "forgotten", "trained_slices", "stale_checkpoints"
    shards = [
        (str(shard), *(f"{counts[field]:,}" for field in fields))
        for shard, counts in enumerate(status["shards"])
    ]
    lines = [
        _shape(container),
        f"Label {container.label} (of {listed(status['labels'])}): "
        f"{plural(status['requests'], 'request')} for {plural(status['forgotten'], 'row')}",
        "",
        *table([("shard", *(field.replace("_", " ") for field in fields)), *shards]),
    ]
    if since is not None:
        plan = container.plan(since)
        status["plan"] = dataclasses.asdict(plan)
        lines += ["", *_plan_lines(f"The requests after number {since} forget", plan)]
    _print(status, lines, as_json=json)


def _audit(
    container: Container, purge: bool = False, cache_dir: str | None = None, json: bool = False
) -> None:
    if purge:
        print(f"Deleted {plural(container.purge(), 'checkpoint')}", file=sys.stderr)
    audit = container.audit(cache_dir)
    findings = [
        {**each._asdict(), "request": {**each.request._asdict(), "rows": len(each.request.rows)}}
        for each in audit.findings
    ]
    lines = [line for finding in audit.findings for line in _finding_lines(finding)]
    _print(
        {"is_clean": audit.is_clean, "findings": findings, "not_examined": audit.not_examined},
        [*(lines or ["No requests."]), "Not examined:", *(f"  {g}" for g in audit.not_examined)],
        as_json=json,
    )
    if held := sum(not finding.is_clean for finding in audit.findings):
        raise Error(f"checkpoints or cached copies hold rows of {plural(held, 'request')}")


def _finding_lines(finding: Finding) -> list[str]:
    request = finding.request
    about = ", ".join(filter(None, [request.time, plural(len(request.rows), "row"), request.note]))
    verdict = "in no checkpoint or cached copy" if finding.is_clean else "STILL HELD"
    places = {
        "checkpoints": finding.checkpoints,
        "cached copies": finding.cached,
        "data, until an erased copy replaces it": finding.data,
    }
    held = [f"  in {kind}: {listed(paths)}" for kind, paths in places.items() if paths]
    return [f"Request {request.id} ({about}): {verdict}", *held]


def _erase(
    container: Container, out: str, src: Any = None, vouch: bool = False, **options: Any
) -> None:
    if not src and "column" not in options:
        raise ValueError("name the INPUT to erase rows from")
    if vouch:
        container.accept(src or None, vouch=True, **options)
    container.erase(src or None, out, **{"quiet": False, **options})


def _shape(container: Container) -> str:
    return (
        f"{plural(container.row_count, 'row')} in {plural(container.shards, 'shard')} "
        f"of {plural(container.slices, 'slice')}"
    )


def _row_numbers(path: str) -> Any:
    with Destination(None) as scratch:
        listed = scratch.scratch_file("rows")
        RowFile(path).write(runner_of({}), scratch, listed)
        return np.fromfile(listed, "<u8")


def _per_row(path: str, *, is_numbers: bool) -> Any:
    """The values in a `.npy`, or on the lines of a text."""
    with open(path, "rb") as file:
        try:
            if not file.peek().startswith(np.lib.format.MAGIC_PREFIX):
                lines = [line.strip() for line in file.read().removeprefix(BOM_UTF8).splitlines()]
                return np.fromiter(map(float, lines), float) if is_numbers else lines
            values = np.lib.format.read_array(file, allow_pickle=False)
        except ValueError as error:
            raise FormatError(f"{path} does not hold one value for each row: {error}") from None
    if values.dtype.kind not in ("biuf" if is_numbers else "iuSU"):
        raise FormatError(f"{path} holds {values.dtype}, which cannot be used here")
    return values


def _print(fields: dict[str, Any], lines: list[str], *, as_json: bool) -> None:
    text = json.dumps(fields, indent=2) if as_json else "\n".join(lines)
    sys.stdout.buffer.write(os.fsencode(text + "\n"))  # file names need not be valid text
    sys.stdout.flush()


_ACTIONS: dict[str, Callable[..., None]] = {
    "forget": _forget,
    "status": _status,
    "audit": _audit,
    "erase": _erase,
}
