"""Arrays in a cache entry: `0.npy`, `1.npy` and so on, or the same with `.zst`."""

import errno
from collections.abc import Callable
from pathlib import Path

import numpy as np

from rowdeal._errors import FormatError
from rowdeal._formats.npy import LONGEST_HEADER
from rowdeal.transforms._boxes import Array
from rowdeal.transforms._source import map_npy

FORMAT = "transformed arrays 1"


def file(folder: Path, number: int, is_compressed: bool) -> str:
    return str(folder / f"{number}.npy{'.zst' if is_compressed else ''}")


def read(folder: Path, scratch_file: Callable[[], str] | None = None) -> list[Array]:
    """Arrays that the user may change. With `scratch_file`, read-only ones that take no memory."""
    paths = sorted(folder.glob("*.npy*"), key=lambda path: int(path.name.partition(".")[0]))
    if not paths:
        raise FormatError(f"{folder} holds no array")
    return [
        _decoded(path, scratch_file) if path.suffix == ".zst" else _mapped(path, not scratch_file)
        for path in paths
    ]


def _mapped(path: Path, is_wanted_writable: bool) -> Array:
    try:
        return map_npy(path, "c" if is_wanted_writable else "r")
    except OSError as error:
        if error.errno != errno.ENOMEM:
            raise
    return map_npy(path, "r")  # the system will not promise a private copy larger than memory


def _decoded(path: Path, scratch_file: Callable[[], str] | None) -> Array:
    import zstandard

    try:
        with path.open("rb") as file:
            if scratch_file:
                with open(scratch_file(), "wb") as plain:
                    zstandard.ZstdDecompressor().copy_stream(file, plain)
                return map_npy(plain.name, "r")
            stream = zstandard.ZstdDecompressor().stream_reader(file)
            array: Array = np.lib.format.read_array(stream, max_header_size=LONGEST_HEADER)
            stream.read(1)  # the checksum comes last
            return array
    except (zstandard.ZstdError, ValueError) as error:
        raise FormatError(f"{path} is damaged ({error})") from None
