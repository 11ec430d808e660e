"""Steps and data waits from PyTorch's DataLoader."""

import functools
import sys
from collections.abc import Iterator
from types import ModuleType
from typing import Any

from ._batches import Pass
from ._loops import is_marked_already, keras_runs, loop_name, note_wait
from ._native import data


class _LoaderIterator:
    """Passes for the loader's own iterator. That one may outlive the loop; this ends with it."""

    def __init__(self, original: Iterator[Any], steps: Pass | None) -> None:
        vars(self).update(_original=original, _steps=steps)

    def __iter__(self) -> "_LoaderIterator":
        return self

    def __next__(self) -> Any:
        if self._steps is not None:
            return self._steps.fetch(next, self._original)
        note_wait()
        with data():
            return next(self._original)

    def __len__(self) -> int:
        return len(self._original)

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self)["_original"], name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._original, name, value)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self._original.__reduce_ex__(protocol)

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        return type(self._original)


def instrument(module: ModuleType) -> None:
    original = module.DataLoader.__iter__

    @functools.wraps(original)
    def iterate(loader: Any) -> Any:
        if is_marked_already():
            return original(loader)
        with data("start_loader"):
            iterator = original(loader)
        evaluates = not sys.modules["torch"].is_grad_enabled()
        return _LoaderIterator(
            iterator, None if keras_runs else Pass(loop_name(evaluates=evaluates))
        )

    module.DataLoader.__iter__ = iterate
