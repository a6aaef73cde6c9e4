"""Refuses files that shuffling as rows would destroy. `--format` overrules all of this."""

from codecs import BOM_UTF8, BOM_UTF16_BE, BOM_UTF16_LE, BOM_UTF32_BE
from typing import NoReturn

from rowdeal._formats.base import Head
from rowdeal._names import format_suffix
from rowdeal._numbers import MiB

FORMATS = (
    "lines, nul, csv, csv:SEPARATOR, parquet, arrow, npy, fvecs, ivecs, bvecs, fbin, ibin, u8bin, "
    "i8bin and DTYPE:DIM, such as float16:1024"
)

_LONGEST_FIRST_LINE = 8 * MiB
_MAGICS = {
    b"PK\x03\x04": "a zip archive, as torch and .npz files are",
    b"\x80\x02\x8a\x0a\x6c\xfc\x9c\x46": "a torch file",
    b"\x89HDF\r\n": "an HDF5 file",
    b"SQLite format 3\0": "an SQLite database",
    b"MMIDIDX\0": "the index of a tokenised dataset",
    b"\x04\x22\x4d\x18": "LZ4 data",
    b"7z\xbc\xaf\x27\x1c": "a 7z archive",
    b"Rar!\x1a\x07": "a RAR archive",
    b"\xff\x06\0\0sNaPpY": "Snappy data",
    b"version https://git-lfs.": "a Git LFS pointer, whose data git lfs pull fetches",
}
# Too short to rule out at the start of a matrix.
_SHORT_MAGICS = {
    **{bytes([0x80, protocol]): "a pickle" for protocol in range(2, 6)},
    b"\x1f\x8b\x08": "compressed twice",
    b"\x28\xb5\x2f\xfd": "compressed twice",
    b"\xfd7zXZ\0": "compressed twice",
    b"\x1f\x9d": "compress (.Z) data",
    b"\x5d\0\0": "LZMA data",
    b"\x78\x9c": "zlib data",
    b"LZIP\x01": "lzip data",
}
_ANY_MAGIC = (*_MAGICS, *_SHORT_MAGICS)
_CONTAINER_SUFFIXES = (
    *(".avro", ".orc", ".tfrecord", ".tfrecords", ".xlsx"),
    *(".npz", ".pth", ".ckpt", ".pkl", ".safetensors", ".h5", ".hdf5", ".tar", ".tgz", ".zip"),
)
# Two- and three-letter suffixes such as .fa and .pt are languages too, so content decides those.
_MULTI_LINE_SUFFIXES = (
    *(".xml", ".tmx", ".xliff", ".sgm", ".sgml", ".html", ".yaml", ".yml", ".warc", ".wet"),
    *(".fastq", ".fq", ".fasta", ".conll", ".conllu", ".conllx", ".conllup"),
    *(".srt", ".vtt", ".xlf", ".htm"),
)
_JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
_TEXT_SUFFIXES = (".txt", ".tsv", ".csv", *_JSON_SUFFIXES)
_CONTROL_BYTES = bytes(byte for byte in range(32) if byte not in b"\t\n\r\f\x1b")


def refuse_container(head: Head, *, is_matrix: bool) -> None:
    data = head.data
    if data.startswith(_ANY_MAGIC):
        for magic, what in (_MAGICS if is_matrix else _MAGICS | _SHORT_MAGICS).items():
            if data.startswith(magic):
                _refuse(head, f"it is {what}")
    if data[257:263] in (b"ustar\0", b"ustar "):
        _refuse(head, "it is a tar archive")
    if data[4:10] == b'\0\0\0\0{"':
        _refuse(head, "it is a safetensors file")
    if (suffix := format_suffix(head.name)) in _CONTAINER_SUFFIXES:
        _refuse(head, f"a {suffix} file is not made of rows")


def refuse_unless_lines(head: Head, zero_terminated: bool) -> None:
    suffix = format_suffix(head.name)
    if head.data.startswith((BOM_UTF16_LE, BOM_UTF16_BE, BOM_UTF32_BE)) or (
        not zero_terminated and _has_wide_line_ends(head.data)
    ):
        head.refuse("it is UTF-16 or UTF-32 text; convert it to UTF-8, for example with iconv")
    if zero_terminated:
        return
    if suffix not in _TEXT_SUFFIXES and _looks_binary(head.data):
        _refuse(head, "it holds binary data")
    if _is_brotli(head):
        _refuse(head, "it is Brotli data")
    if not head.extend_until(lambda data: b"\n" in data, _LONGEST_FIRST_LINE):
        if head.data.count(b"\r") > 1:
            head.refuse("its lines end in CR alone; convert them to LF, for example with tr")
        ends_in_nul = not head.is_whole or head.data.endswith(b"\0")
        if ends_in_nul and head.data.count(b"\0") > 1 and head.data.strip(b"\0"):
            head.refuse("its records end in NUL and not in LF; give -z")
    first, _, rest = head.data.removeprefix(BOM_UTF8).lstrip().partition(b"\n")
    first, rest = first.rstrip(), rest.lstrip()
    is_fasta = suffix in (".fa", ".fna", ".faa") and first.startswith(b">")
    is_xml = first.startswith(b"<?xml") and not rest.startswith(b"<?xml")
    if suffix in _MULTI_LINE_SUFFIXES or is_fasta or is_xml:
        _refuse(head, "its records take several lines each")
    if _is_json_document(head, suffix, first, rest):
        _refuse(head, "it is a JSON document, not one JSON value a line (jq -c converts it)")


def _has_wide_line_ends(data: bytes) -> bool:
    if b"\0" not in data:
        return False
    wide = max(data.count(b"\n\0"), data.count(b"\0\n"))
    return (
        wide > 1 and 2 * wide > data.count(b"\n") and 3 * data.count(b"\0") > len(data) > 6 * wide
    )


def _looks_binary(data: bytes) -> bool:
    """Stray NULs and broken characters occur in text. Many of both do not."""
    controls = len(data) - len(data.translate(None, _CONTROL_BYTES))
    if len(data) < 256 or 25 * controls < len(data):
        return False
    return 10 * _broken(data) > len(data) or 2 * controls > len(data)


def _is_json_document(head: Head, suffix: str, first: bytes, rest: bytes) -> bool:
    """Told without parsing, which could take many times the memory of a long line."""
    if suffix in _JSON_SUFFIXES:
        if not first.startswith((b"[", b"{")):
            return False
        if not rest and (head.is_whole or len(head.data) >= _LONGEST_FIRST_LINE):
            return suffix == ".json" and first.startswith(b"[")
    elif suffix in (".csv", ".tsv") or not _opens_like_json(first, rest):
        return False
    return first.endswith((b"[", b"{", b",", b":")) or rest.startswith((b",", b"]", b"}"))


def _opens_like_json(first: bytes, rest: bytes) -> bool:
    if first == b"[":
        return rest.startswith((b'"', b"[", b"{"))
    return b"".join((first[:16] + rest[:16]).split()).startswith((b'{"', b'[{"'))


def _is_brotli(head: Head) -> bool:
    """It has no magic number, and .br is also Breton."""
    stem = head.name.removesuffix(".br")
    return stem != head.name and format_suffix(stem) in _TEXT_SUFFIXES and _broken(head.data) > 1


def _broken(data: bytes) -> int:
    return data.decode(errors="replace").count("\ufffd")


def _refuse(head: Head, reason: str) -> NoReturn:
    head.refuse(
        f"{reason}. To read it all the same, name its format with --format GLOB=FORMAT; "
        f"the formats are {FORMATS}"
    )
