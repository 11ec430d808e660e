"""What the frameworks' hooks share: names for loops, and who is marking steps at the moment."""

import os
import sys
import sysconfig
import weakref
from collections.abc import Iterator
from itertools import islice
from types import FrameType

from ._batches import Pass
from ._native import Scope

_LIBRARIES = (sysconfig.get_path("stdlib"), os.path.dirname(__file__), "<frozen")
_names: dict[tuple[str, int, bool], str] = {}


class KerasRun:
    """While Keras runs a loop, the steps are its own and a loader adds only the waits."""

    def __init__(self) -> None:
        self.step: Scope | None = None
        self.has_stepped = False
        self.has_waited = False


# Weak, since Keras tells its callbacks nothing when an exception ends a run.
keras_runs: weakref.WeakSet[KerasRun] = weakref.WeakSet()


def note_wait() -> None:
    for run in keras_runs:
        run.has_waited = True


def _frames() -> Iterator[FrameType]:
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        yield frame
        frame = frame.f_back


def is_marked_already() -> bool:
    """Whether the caller was reached through `batches`, or through another hook's fetch."""
    return any(frame.f_code is Pass.fetch.__code__ for frame in islice(_frames(), 8))


def loop_name(*, evaluates: bool = False) -> str:
    """The first loop is "step". Others are named by their line in the program's own code."""
    file, line = "", 0
    for frame in _frames():
        file, line = frame.f_code.co_filename, frame.f_lineno
        if not file.startswith(_LIBRARIES) and "-packages" + os.sep not in file:
            break
    kind = "evaluation" if evaluates else "step"
    is_first = all(known[2] != evaluates for known in _names)
    name = kind if is_first else f"{kind} ({os.path.basename(file)}:{line})"
    return _names.setdefault((file, line, evaluates), name)
