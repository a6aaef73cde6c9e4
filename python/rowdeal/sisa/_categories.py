"""Takes the categories out of a batch: they are made from all rows, forgotten ones included."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from rowdeal._arrow import is_table
from rowdeal._extras import import_extra

if TYPE_CHECKING:
    from rowdeal._reading.dataset import Dataset
    from rowdeal._shard_rows import Rows


def read_plain(data: Dataset, rows: Rows) -> dict[str, Any]:
    """`data[rows]`, with the values of a table's dictionaries in place of their codes."""
    batch = data[rows]
    for name, values in batch.items():
        if is_table(values):
            fields = list(values.schema)
            if (plain := list(map(_plain_field, fields))) != fields:
                schema = import_extra("pyarrow", "arrow").schema(plain, values.schema.metadata)
                batch[name] = values.cast(schema)
    return batch


def _plain_field(field: Any) -> Any:
    return field.with_type(_plain_type(field.type))


def _plain_type(kind: Any) -> Any:
    arrow = import_extra("pyarrow", "arrow")
    match kind:
        case arrow.DictionaryType():
            return _plain_type(kind.value_type)
        case arrow.BaseExtensionType():
            storage = _plain_type(kind.storage_type)
            return kind if storage == kind.storage_type else storage
        case arrow.StructType():
            return arrow.struct(list(map(_plain_field, kind)))
        case arrow.MapType():
            key, item = _plain_field(kind.key_field), _plain_field(kind.item_field)
            return arrow.map_(key, item, kind.keys_sorted)
        case arrow.FixedSizeListType():
            return arrow.list_(_plain_field(kind.value_field), kind.list_size)
        case arrow.LargeListType():
            return arrow.large_list(_plain_field(kind.value_field))
        case arrow.ListType():
            return arrow.list_(_plain_field(kind.value_field))
    return kind
