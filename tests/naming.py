"""Empty files with given names, and the columns that they make."""

import os
from pathlib import Path

from rowdeal._inputs.discovery import discover


def make(names, folder="d"):
    paths = [os.path.join(folder, name) for name in words(names)]
    for path in paths:
        os.makedirs(os.path.dirname(path), exist_ok=True)
        Path(path).touch()
    return paths


def words(names):
    return names.split() if isinstance(names, str) else names


def layout(*args, **options):
    """Each column's files, below the folder `d`."""
    columns = discover(*args, **options).columns
    return {c.name: " ".join(path.removeprefix("d/") for path in c.paths) for c in columns}
