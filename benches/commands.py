"""Command lines in which inputs and the output are still to be given their paths."""

import re
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

from benches.inputs import Input, Store

SEED = 7
ROWDEAL = Path(sys.executable).with_name("rowdeal")
OUT = object()  # stands for the output's path

DEBIAN_PACKAGES = {
    "bzip2": "bzip2",
    "cp": "coreutils",
    "igzip": "isal",
    "pigz": "pigz",
    "shuf": "coreutils",
    "time": "time",
    "xz": "xz-utils",
    "zstd": "zstd",
}


@dataclass(frozen=True)
class Command:
    name: str
    words: tuple[object, ...]
    before: "Command | None" = None  # run ahead of each round, untimed
    out_name: str | None = None  # where its format is not the job's

    @property
    def inputs(self) -> set[Input]:
        return {word for word in self.words if isinstance(word, Input)}

    def argv(self, store: Store, out: Path) -> list[str]:
        paths = {OUT: out} | {source: store.path(source) for source in self.inputs}
        return [str(paths.get(word, word)) for word in self.words]

    def missing(self) -> list[str]:
        """What to install before this can run."""
        words = re.split(r"[\s(]", " ".join(word for word in self.words if isinstance(word, str)))
        return [advice for word in DEBIAN_PACKAGES if word in words and (advice := lacking(word))]


def lacking(program: str) -> str | None:
    if shutil.which(program):
        return None
    return f"{program} is missing (Debian package {DEBIAN_PACKAGES[program]})"


def rowdeal(*words: object) -> Command:
    return Command("rowdeal", (ROWDEAL, *words))


def shuffle(source: Input, *flags: object) -> Command:
    dim = ("--dim", source.dim) if source.name.endswith(".bin") else ()
    return rowdeal("shuffle", source, "-o", OUT, "--seed", SEED, *dim, *flags)


def shell(name: str, script: str, source: Input, *more: object) -> Command:
    """A Bash script that reads `$1` and writes `$2`."""
    return Command(name, ("bash", "-eo", "pipefail", "-c", script, name, source, OUT, *more))


def python(name: str, code: str, source: Input, *more: object) -> Command:
    """Python code that reads `source` and writes `out`, with any other arguments in `more`."""
    preamble = "import sys; source, out, *more = sys.argv[1:]\n"
    return Command(name, (sys.executable, "-c", preamble + code, source, OUT, *more))
