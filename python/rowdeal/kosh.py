"""The transforms as Kosh transformers, for `dataset.get(feature, transformers=[...])`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from rowdeal import transforms
from rowdeal._extras import import_extra

if TYPE_CHECKING:
    from rowdeal.transforms._boxes import Array

__all__ = ["ArrayCache", "Delta", "Shuffle", "Take", "Transformer"]

_KoshTransformer = import_extra("kosh", "kosh").KoshTransformer


class Transformer(_KoshTransformer):  # type: ignore[misc, valid-type]
    """Any transform or chain of `rowdeal.transforms`, as a `kosh.KoshTransformer`."""

    types = {"numpy": ["numpy"]}  # noqa: RUF012

    def __init__(self, transform: transforms.Transform) -> None:
        if not isinstance(transform, transforms.Transform):
            raise TypeError(f"expected a transform of rowdeal.transforms, not {transform!r}")
        # Kosh's own cache stays off: it keys on `repr`, which shortens arrays, and it unpickles.
        super().__init__(cache=False)
        self.wrapped = transform

    def transform(self, input: Any, format: str | None = "numpy") -> Any:
        return self.wrapped.transform(input, format)

    def __or__(self, other: Transformer) -> Transformer:
        if not isinstance(other, Transformer):
            return NotImplemented
        return Transformer(self.wrapped | other.wrapped)

    def __repr__(self) -> str:
        return f"rowdeal.kosh.Transformer({self.wrapped!r})"

    def _operate(self, *arguments: Any, **options: Any) -> Any:
        """Applies `graph[key]` to the result. Kosh would apply it to the input."""
        key = options.pop("__getitem_key__", slice(None))
        result = super()._operate(*arguments, **options)
        is_whole = isinstance(key, slice) and key == slice(None)
        return result if is_whole or result is None else result[key]


class Take(Transformer):
    """`rowdeal.transforms.Take`, with the same arguments."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(transforms.Take(*arguments, **options))


class Shuffle(Transformer):
    """`rowdeal.transforms.Shuffle`, with the same arguments."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(transforms.Shuffle(*arguments, **options))


class Delta(Transformer):
    """`rowdeal.transforms.Delta`, with the same arguments."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(transforms.Delta(*arguments, **options))


class ArrayCache(Transformer):
    """`rowdeal.transforms.ArrayCache`, with the same arguments."""

    def __init__(self, **options: Any) -> None:
        self._arrays = transforms.ArrayCache(**options)
        super().__init__(self._arrays)

    def save(self, signature: str, *arrays: Any) -> None:
        self._arrays.save(signature, *arrays)

    def load(self, signature: str) -> Array | list[Array]:
        return self._arrays.load(signature)
