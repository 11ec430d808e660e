"""Each pass of a loop as a step, and each fetch as a data wait."""

from collections.abc import Callable, Iterable, Iterator, Sized
from typing import Any, Generic, TypeVar

from ._native import data, step

T = TypeVar("T")


class Pass:
    """The steps of one pass over a loader. The last one ends when this is dropped."""

    __slots__ = ("_data", "_fetching", "_step")

    def __init__(self, name: str) -> None:
        self._step = step(name)
        self._data = data()
        self._fetching = False

    def fetch(self, action: Callable[[Any], T], source: Any, *, completes: bool = True) -> T:
        """Begins a step with `action(source)` as its fetch, or as its first part."""
        if not self._fetching:
            self._step.__exit__()
            self._step.__enter__()
            self._data.__enter__()
        try:
            result = action(source)
        except BaseException:  # The end of the data, or an error: no step follows.
            self._fetching = False
            self._data._withdraw()
            self._step._withdraw()
            raise
        self._fetching = not completes
        if completes:
            self._data.__exit__()
        return result

    def __del__(self) -> None:
        self._step.__exit__()


class Batches(Generic[T]):
    """What `batches` returns. It can be iterated as often as its source can."""

    def __init__(self, source: Iterable[T], name: str) -> None:
        self._source = source
        self._name = name

    def __iter__(self) -> Iterator[T]:
        steps = Pass(self._name)
        iterator = steps.fetch(iter, self._source, completes=False)
        try:
            while True:
                yield steps.fetch(next, iterator)
        except StopIteration:
            return

    def __len__(self) -> int:
        if not isinstance(self._source, Sized):
            raise TypeError(f"object of type {type(self._source).__name__!r} has no len()")
        return len(self._source)

    def __bool__(self) -> bool:
        return bool(self._source)

    def __getattr__(self, name: str) -> Any:
        """A loader's own attributes, such as `dataset`, stay within reach."""
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._source, name)


def batches(source: Iterable[T], name: str = "step") -> Batches[T]:
    """Each pass over `source` is the step `name`, and holds its own fetch as `name/data`."""
    return Batches(source, name)
