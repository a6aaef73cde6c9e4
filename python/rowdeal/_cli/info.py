"""Prints the result of `rowdeal info`."""

import json
import os
import sys
from typing import Any

from rowdeal._numbers import plural, show_size
from rowdeal._report import listed, table

_STRATEGIES = {
    "memory": "gather in memory",
    "reads": "gather by random reads",
    "spill": "scatter, then gather",
    "none": "nothing to move",
}


def show(info: dict[str, Any], *, as_json: bool) -> None:
    text = json.dumps(info, indent=2) if as_json else "\n".join(_lines(info))
    sys.stdout.buffer.write(os.fsencode(text + "\n"))  # file names need not be valid text
    sys.stdout.flush()


def _lines(info: dict[str, Any]) -> list[str]:
    plan = info["plan"]
    rows = [("column", "format", "parts", "stored", "decoded", "plan")]
    rows += [
        (
            column["name"],
            column["description"],
            f"{len(column['parts']):,}",
            show_size(column["stored_bytes"]),
            show_size(column["decoded_bytes"]),
            _STRATEGIES[column["strategy"]],
        )
        for column in info["columns"]
    ]
    lines = [
        f"{plural(info['rows'], 'row')} in {plural(len(rows) - 1, 'column')}",
        "",
        *table(rows),
        "",
    ]
    for output in info["written_by"]:
        seed = "" if output["seed"] is None else f" with seed {output['seed']}"
        lines.append(f"{output['folder']} was written by {output['operation']}{seed}.")
    if info["passed_over"]:
        lines.append(f"Passed over: {listed(info['passed_over'])}")
    return [
        *lines,
        f"A shuffle with {show_size(plan['memory'])} of memory "
        f"and {plural(plan['threads'], 'thread')} "
        f"writes {plural(plan['parts'], 'part')} a column.",
        f"Output about {show_size(plan['output_bytes'])}, spill {show_size(plan['spill_bytes'])}, "
        f"peak disk use about {show_size(plan['peak_disk_bytes'])}.",
    ]
