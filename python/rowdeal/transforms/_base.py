"""What all transforms share: their options, the call, and `|`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, ClassVar, TypedDict

from rowdeal._numbers import at_least, parse_size
from rowdeal.transforms import _mpi
from rowdeal.transforms._run import Run
from rowdeal.transforms._source import Path, Source

if TYPE_CHECKING:
    from rowdeal._cache import CacheDir
    from rowdeal.transforms._plan import Plan


class CacheOptions(TypedDict, total=False):
    cache: bool | int
    cache_dir: CacheDir
    compress: bool


class Transform:
    """A function from one array to another. `a | b` applies `a` and then `b`."""

    @property
    def steps(self) -> tuple[Step, ...]:
        raise NotImplementedError

    def __call__(
        self,
        input: Any,
        *,
        out: Path | None = None,
        overwrite: bool = False,
        memory: int | str | None = None,
        threads: int | None = None,
    ) -> Any:
        """The transformed array. Under MPI, only rank 0 gets the result of a `Take`; others, None.

        Args:
            input: An array, a memmap or the path of a `.npy` file. It is never changed.
            out: A `.npy` file to stream the result to. It is returned as a read-only memmap.
            overwrite: Replace `out` if it exists.
            memory: The budget for streaming, such as `"2G"`. Default: half of what is available.
            threads: Default: the CPUs that this process may use.
        """
        run = Run(
            out,
            overwrite=overwrite,
            memory=None if memory is None else parse_size("memory", memory),
            threads=None if threads is None else at_least(1, "threads", threads),
        )
        steps = self.steps
        for step in steps:
            if (comm := step.communicator()) is not None:
                return _mpi.run_together(comm, run, steps, input)
        if input is None and _mpi.world() is not None:
            return None  # what an earlier `Take` gave this rank
        return run.finish(steps, Source(input))

    def transform(self, input: Any, format: str | None = "numpy") -> Any:
        """The same as a call, in the form that Kosh uses."""
        if format not in (None, "numpy"):
            raise ValueError(f"format must be 'numpy' or None, not {format!r}")
        return self(input)

    def __or__(self, other: Transform) -> Chain:
        return Chain(self, other) if isinstance(other, Transform) else NotImplemented


class Chain(Transform):
    """Transforms applied in turn. A step whose result is cached spares all those before it."""

    def __init__(self, first: Transform, *others: Transform) -> None:
        self._steps = tuple(step for transform in (first, *others) for step in transform.steps)

    @property
    def steps(self) -> tuple[Step, ...]:
        return self._steps

    def __repr__(self) -> str:
        return " | ".join(map(repr, self._steps))


class Step(Transform):
    """One operation, with its own place in the cache."""

    # Raise it when results change, so that older entries are no longer used.
    version: ClassVar[int] = 1
    shown: ClassVar[tuple[str, ...]] = ()

    def __init__(
        self, *, cache: bool | int = False, cache_dir: CacheDir = None, compress: bool = False
    ) -> None:
        if cache not in (False, True, 2):
            raise ValueError(f"cache must be False, True or 2 (recompute), not {cache!r}")
        self.cache, self.cache_dir, self.compress = cache, cache_dir, bool(compress)

    @property
    def steps(self) -> tuple[Step, ...]:
        return (self,)

    def plan(self, source: Source) -> Plan:
        raise NotImplementedError

    def parameters(self) -> list[Any] | None:
        """All that the result depends on beside the input, as JSON. None if chance has a say."""
        raise NotImplementedError

    def communicator(self) -> Any:
        """The MPI ranks that take this step together, if there are several."""
        return None

    def __repr__(self) -> str:
        names = (*self.shown, "cache") if self.cache else self.shown
        options = ", ".join(f"{name}={getattr(self, name)!r}" for name in names)
        return f"{type(self).__name__}({options})"
