"""Files that shuffling would destroy are refused, and their lookalikes are not."""

import gzip
import io
import json
import lzma
import pickle
import random
import tarfile
import zlib

import numpy as np
import pytest

import rowdeal
from rowdeal import FormatError
from tests.support import SEED, cli, joined, numbered_lines, read_lines, shuffled, write

LINES = numbered_lines(40)
RECORDS = [{"id": row, "text": f"row {row}"} for row in range(40)]
JSONL = [json.dumps(record).encode() for record in RECORDS]
NOISE = random.Random(0).randbytes(5000)


def npz():
    np.savez(file := io.BytesIO(), a=np.arange(99))
    return file.getvalue()


def tar():
    with tarfile.open(fileobj=(file := io.BytesIO()), mode="w") as archive:
        archive.addfile(tarfile.TarInfo("a.txt"))
    return file.getvalue()


TENSORS = b'{"a":{"dtype":"U8","shape":[4],"data_offsets":[0,4]}}'
SAFETENSORS = len(TENSORS).to_bytes(8, "little") + TENSORS + bytes(4)
ARRAY = b"[" + b",\n".join(JSONL) + b"]\n"
FOREIGN = {
    "model.pt": (npz(), "torch"),
    "pytorch_model.bin": (npz(), "torch"),
    "legacy.pt": (pickle.dumps(0x1950A86A20F9469CFC6C, 2), "torch"),
    "rows.p": (pickle.dumps(RECORDS), "pickle"),
    "arrays.npz": (npz(), ".npz"),
    "arrays.npy": (npz(), ".npz"),
    "table.csv": (npz(), "zip"),
    "data.mat": (b"\x89HDF\r\n\x1a\n" + bytes(99), "HDF5"),
    "data.h5": (bytes(512) + b"\x89HDF\r\n\x1a\n", ".h5"),
    "shard.tar.gz": (tar(), "tar"),
    "shard": (tar(), "tar"),
    "model.safetensors": (SAFETENSORS, "safetensors"),
    "weights.bin": (SAFETENSORS, "safetensors"),
    "twice.txt.gz": (gzip.compress(joined(LINES)), "compressed twice"),
    "lzma.txt": (lzma.compress(joined(LINES), lzma.FORMAT_ALONE, preset=0), "LZMA"),
    "zlib.txt": (zlib.compress(joined(LINES)), "zlib"),
    "rows.jsonl.br": (NOISE[:99], "Brotli"),
    "vectors.dat": (NOISE, "binary"),
    "large.jsonl": (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n", "LFS"),
    "indented.json": (json.dumps(RECORDS, indent=2).encode(), "JSON document"),
    "indented.jsonl": (joined(json.dumps(each, indent=2).encode() for each in RECORDS), "JSON doc"),
    "indented": (json.dumps(RECORDS, indent=2).encode(), "JSON document"),
    "one-line.json": (json.dumps(RECORDS * 99).encode(), "JSON document"),
    "a-line-each.json.gz": (ARRAY, "JSON document"),
    "a-line-each": (ARRAY, "JSON document"),
    "commas-first.json": (ARRAY.replace(b",\n", b"\n,"), "JSON document"),
    "corpus.xml": (b"<doc>\n<seg>a</seg>\n</doc>\n", "several lines"),
    "corpus.txt": (b'<?xml version="1.0"?>\n<doc>\n</doc>\n', "several lines"),
    "reads.fastq.gz": (b"@a\nACGT\n+\nIIII\n", "several lines"),
    "genome.fa": (b">a\nACGT\n", "several lines"),
    "film.srt": (b"1\n00:00:01,000 --> 00:00:02,000\nHello\n\n", "several lines"),
    "treebank.conllu": (b"# text = a\n1\ta\n\n", "several lines"),
}
ORDINARY = {
    "Europarl.en-pt.pt": ["Reinício da sessão".encode(), *LINES],
    "news.fa": ["سلام".encode(), *LINES],
    "Tatoeba.txt.br": ["Demat d'an holl, emañ".encode(), *LINES],
    "c4-train.00000-of-00001.json.gz": JSONL,
    "one.json": JSONL[:1],
    "arrays.json": [b"[1, 2]", b"[3, 4]"],
    "long-first.jsonl": [json.dumps({"text": "x" * 100_000}).encode(), *JSONL],
    "broken-first.jsonl": [b'{"text": "cut', *JSONL],
    "records": JSONL,
    "documents.txt": [b'<?xml version="1.0"?><a/>'] * 3,
    "subtitles.en": [b"[Applause],", b"[[Paris]]:", *LINES],
    "vocabulary.txt": [b"[", b"]", b"{", *LINES],
    "shift-jis.ja": ["日本語の文です".encode("shift-jis")] * 99,
    "colours.log": [b"\x1b[31mred\x1b[0m"] * 99,
    "hive.out": [b"1\x01a\x01b"] * 99,
    "letters.en": [b"PK", b"BZh9", b"PAR1"],
}


@pytest.mark.parametrize("name", FOREIGN)
def test_refused(here, name):
    data, cause = FOREIGN[name]
    with pytest.raises(FormatError, match=f"^{name}: .*{cause}.*--format .* lines, nul, csv"):
        rowdeal.shuffle(write(name, data), "out", dim=1 if name.endswith(".bin") else None)


@pytest.mark.parametrize("name", ORDINARY)
def test_accepted(here, name):
    rowdeal.shuffle(write(name, ORDINARY[name]), "out", seed=SEED)
    assert read_lines("out") == shuffled(ORDINARY[name])


def test_format_overrules_a_refusal(route):
    write("in/a.xml", LINES)
    write("in/b.txt", LINES)
    assert "in/a.xml" in route.refusal(FormatError, "shuffle", "in", "out")
    route.shuffle("in", "out", format={"*.xml": "lines"})
    assert read_lines("out/a.xml") == shuffled(LINES)
    route.run("verify", "out", "in")


def test_stdin_is_checked_too(here):
    done = cli("shuffle", input=gzip.compress(tar()), status=1)
    assert "stdin: it is a tar archive" in done.stderr
    assert not done.stdout
