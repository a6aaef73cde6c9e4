"""The values of pyarrow's tables and arrays. NumPy's own conversion would change some of them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from rowdeal._extras import import_extra


def is_table(values: Any) -> bool:
    return hasattr(values, "to_pylist") and hasattr(values, "column_names")


def is_field(values: Any) -> bool:
    """Whether this is a pyarrow array, chunked or not."""
    return hasattr(values, "to_pylist") and hasattr(values, "null_count")


def field_values(field: Any) -> NDArray[Any] | list[Any]:
    """Numbers, times and fixed-size lists of them as an array; all else, or any null, as a list."""
    types = import_extra("pyarrow", "arrow").types
    if types.is_dictionary(field.type):
        field = field.cast(field.type.value_type)
    flat, shape = field, [len(field)]
    while types.is_fixed_size_list(flat.type) and not flat.null_count:
        shape.append(flat.type.list_size)
        flat = import_extra("pyarrow.compute", "arrow").list_flatten(flat)
    kinds = types.is_integer, types.is_floating, types.is_boolean, types.is_timestamp, types.is_date
    if flat.null_count or not any(is_kind(flat.type) for is_kind in kinds):
        return field.to_pylist()  # type: ignore[no-any-return]
    return np.require(np.asarray(flat), requirements="W").reshape(shape)


def table_values(table: Any) -> dict[str, NDArray[Any] | list[Any]]:
    return dict(zip(table.column_names, map(field_values, table.columns), strict=True))
