"""The `.npy` indexes of a container."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rowdeal._errors import FormatError


def map_array(path: Path, length: int | None = None) -> NDArray[Any]:
    try:
        array = np.asarray(np.lib.format.open_memmap(path, "r"))
    except (ValueError, EOFError) as error:
        raise FormatError(f"{path} is damaged: {error}") from None
    if length is not None and array.shape[:1] != (length,):
        raise FormatError(f"{path} is damaged: it should have {length:,} entries")
    return array
