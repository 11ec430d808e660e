"""Instruments each framework when the program imports it, and never imports one itself."""

import importlib
import importlib.abc
import importlib.util
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from ._native import remark

# By the name of the framework's module: ours, which has `instrument(module)`.
_INSTRUMENTS = {
    "torch.utils.data.dataloader": "idlescope._torch",
    "tensorflow.python.data.ops.iterator_ops": "idlescope._tensorflow",
    "keras": "idlescope._keras",
    "tf_keras": "idlescope._keras",
}


def _instrument(module: ModuleType) -> None:
    try:
        importlib.import_module(_INSTRUMENTS[module.__name__]).instrument(module)
    except (AttributeError, ImportError) as error:  # The program comes first.
        remark(f"This release of {module.__name__} could not be instrumented: {error}.", True)


class _InstrumentingLoader(importlib.abc.Loader):
    def __init__(self, original: Any) -> None:
        self._original = original

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__ is not None
        module.__spec__.loader = module.__loader__ = self._original
        self._original.exec_module(module)
        _instrument(module)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._original, name)


class _Finder(importlib.abc.MetaPathFinder):
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in _INSTRUMENTS:
            return None
        for finder in sys.meta_path:
            spec = None if finder is self else finder.find_spec(name, path, target)
            if spec is not None and spec.loader is not None:
                spec.loader = _InstrumentingLoader(spec.loader)
                return spec
        return None


def install() -> None:
    sys.meta_path.insert(0, _Finder())
