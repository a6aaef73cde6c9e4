"""The vector files of nearest-neighbour benchmarks.

`.?vecs` has an int32 width before each row. `.*bin` has a uint32 row count and width on top.
"""

from rowdeal._errors import FormatError
from rowdeal._formats.base import Head, Inspected, Matrix

DTYPES = {
    "fvecs": ("float32", 4),
    "ivecs": ("int32", 4),
    "bvecs": ("uint8", 1),
    "fbin": ("float32", 4),
    "ibin": ("int32", 4),
    "u8bin": ("uint8", 1),
    "i8bin": ("int8", 1),
}


class Vecs(Matrix):
    def __init__(self, kind: str, dim: int) -> None:
        dtype, item_bytes = DTYPES[kind]
        super().__init__(kind, dtype, (dim,), 4 + dim * item_bytes)
        self.description += f" (.{kind})"
        self.row_prefix = dim.to_bytes(4, "little")


class Bin(Matrix):
    def __init__(self, kind: str, dim: int) -> None:
        dtype, item_bytes = DTYPES[kind]
        super().__init__(kind, dtype, (dim,), dim * item_bytes)
        self.description += f" (.{kind})"

    def header(self, rows: int) -> bytes:
        if rows >= 1 << 32:
            raise FormatError(f"a .{self.spec} file cannot hold {rows:,} rows; give --shards")
        return rows.to_bytes(4, "little") + self.shape[0].to_bytes(4, "little")


def inspect(head: Head, kind: str) -> Inspected:
    header_bytes = 4 if kind.endswith("vecs") else 8
    if not head.data and header_bytes == 4:
        return Inspected(Vecs(kind, 0), start=0)
    if len(head.data) < header_bytes:
        head.refuse(f"{len(head.data)} bytes are too few for a .{kind} file")
    first = int.from_bytes(head.data[:4], "little")
    if header_bytes == 8:
        return Inspected(Bin(kind, int.from_bytes(head.data[4:8], "little")), 8, stated_rows=first)
    if not 0 < first < 1 << 31:
        head.refuse(f"it does not start with the width of a vector, as a .{kind} file does")
    return Inspected(Vecs(kind, first), start=0)
