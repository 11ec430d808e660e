"""Steps from Keras, through a callback."""

import functools
import sys
from types import ModuleType
from typing import Any

from . import _tensorflow
from ._loops import KerasRun, keras_runs
from ._native import remark, start, step


class Marker:
    """Marks the steps of `fit`, `evaluate` and `predict`, and the waits for data inside them.

    A step runs until the next begins: Keras would wait for the GPU to give its logs to a callback
    that asked when a step ends.
    """

    _run: KerasRun | None = None

    def _begin_run(self, logs: Any = None) -> None:
        start()
        self._end_step()
        if self._run is not None:
            return  # Validation, inside `fit`.
        self._run = KerasRun()
        keras_runs.add(self._run)
        if _tensorflow.ITERATORS in sys.modules:
            _tensorflow.instrument(sys.modules[_tensorflow.ITERATORS], marks_steps=False)
            if (
                getattr(sys.modules.get("keras"), "config", None) is None
                or sys.modules["keras"].config.backend() == "tensorflow"
            ):
                _tensorflow.describe_gpus()

    def _end_run(self, logs: Any = None) -> None:
        self._end_step()
        run, self._run = self._run, None
        if run is not None and run.has_stepped and not run.has_waited:
            remark("The data wait was not measured: Keras fetched its batches out of sight.", True)

    def _begin_step(self, name: str) -> None:
        self._end_step()
        if self._run is not None:
            self._run.has_stepped = True
            self._run.step = step(name).__enter__()

    def _end_step(self) -> None:
        if self._run is not None and self._run.step is not None:
            self._run.step.__exit__()
            self._run.step = None

    def __del__(self) -> None:
        self._end_step()

    def on_train_begin(self, logs: Any = None) -> None:
        self._end_run()  # One that an exception cut short.
        self._begin_run()
        self._fits = True

    def on_train_end(self, logs: Any = None) -> None:
        self._fits = False
        self._end_run()

    def on_test_end(self, logs: Any = None) -> None:
        if self._fits:
            self._end_step()
        else:
            self._end_run()

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        self._end_step()

    def on_train_batch_begin(self, batch: int, logs: Any = None) -> None:
        self._begin_step("step")

    def on_test_batch_begin(self, batch: int, logs: Any = None) -> None:
        self._begin_step("evaluation")

    def on_predict_batch_begin(self, batch: int, logs: Any = None) -> None:
        self._begin_step("prediction")

    _fits = False
    on_test_begin = on_predict_begin = _begin_run
    on_predict_end = on_test_end


def instrument(keras: ModuleType) -> None:
    """Gives every list of callbacks a marker, first, so that the others' work is outside steps."""
    marker = type("Callback", (Marker, keras.callbacks.Callback), {})
    original = keras.callbacks.CallbackList.__init__

    @functools.wraps(original)
    def initialise(self: Any, callbacks: Any = None, *arguments: Any, **keywords: Any) -> None:
        given = (
            list(callbacks)
            if isinstance(callbacks, list | tuple)
            else [callbacks]
            if callbacks
            else []
        )
        if not any(isinstance(callback, Marker) for callback in given):
            given.insert(0, marker())
        original(self, given, *arguments, **keywords)

    keras.callbacks.CallbackList.__init__ = initialise
