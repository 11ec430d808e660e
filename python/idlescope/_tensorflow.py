"""Steps and data waits from tf.data, and what TensorFlow says of the GPU."""

import functools
import os
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

from ._batches import Pass
from ._loops import is_marked_already, keras_runs, loop_name, note_wait
from ._native import data, remark

ITERATORS = "tensorflow.python.data.ops.iterator_ops"
Fetch = Callable[[Any], Any]


def describe_gpus() -> None:
    """Call it only once TensorFlow has looked for devices itself."""
    tf = sys.modules["tensorflow"]
    gpus = tf.config.get_visible_devices("GPU")
    if not gpus:
        build = "" if tf.test.is_built_with_cuda() else ": this build has no CUDA support"
        remark(f"TensorFlow sees no GPU{build}. With one, it reserves nearly all memory up front.")
        return
    grows = os.environ.get("TF_FORCE_GPU_ALLOW_GROWTH") == "true" or any(
        map(tf.config.experimental.get_memory_growth, gpus)
    )
    memory = "takes memory as it needs it" if grows else "reserves nearly all memory up front"
    remark(f"TensorFlow sees {len(gpus)} GPU{'s' * (len(gpus) > 1)}, and {memory}.")


def _fetch_in_graph(original: Fetch, iterator: Any) -> Any:
    """Under Keras, puts the fetch between two calls that mark the wait for the loop's thread."""
    tf = sys.modules["tensorflow"]
    if (
        not keras_runs
        or tf.distribute.has_strategy()
        or tf.__internal__.get_enclosing_xla_context()
    ):
        describe_gpus()
        remark(
            "The data wait was not measured: TensorFlow fetches inside its compiled graph.", True
        )
        return original(iterator)
    wait = data()

    def begin() -> bool:
        for run in keras_runs:
            if run.step is not None:
                run.has_waited = True
                wait._enter_for(run.step)
        return True

    with tf.control_dependencies([tf.numpy_function(begin, [], tf.bool)]):
        batch = original(iterator)
    with tf.control_dependencies(tf.nest.flatten(batch, expand_composites=True)):
        tf.numpy_function(lambda: wait.__exit__(), [], [])
    return batch


def _watched(original: Fetch, *, marks_steps: bool) -> Fetch:
    @functools.wraps(original)
    def fetch(iterator: Any) -> Any:
        if not sys.modules["tensorflow"].executing_eagerly():
            return _fetch_in_graph(original, iterator)
        if is_marked_already() or not (keras_runs or marks_steps):
            return original(iterator)
        if keras_runs:
            note_wait()
            with data():
                return original(iterator)
        if "_idlescope_steps" not in vars(iterator):
            describe_gpus()
            iterator._idlescope_steps = Pass(loop_name())
        return iterator._idlescope_steps.fetch(original, iterator)

    # AutoGraph would otherwise try to convert the hook along with the program.
    fetch.autograph_info__ = None  # type: ignore[attr-defined]
    return fetch


def instrument(module: ModuleType, *, marks_steps: bool = True) -> None:
    """The iterator stays TensorFlow's own, since programs pass it into their graphs."""
    # The first is behind both `next` and `get_next`.
    for name in ("_next_internal", "get_next_as_optional"):
        original = getattr(module.OwnedIterator, name)
        if not hasattr(original, "autograph_info__"):
            setattr(module.OwnedIterator, name, _watched(original, marks_steps=marks_steps))
