"""Real PyTorch, Keras and tf.data, with the measured data wait held against the planted one."""

import sys

import pytest
from support import MS, ROOT, TORCH_PYTHON, needs, profile

EXAMPLES = ROOT / "examples"

BY_HAND = """
import time
import idlescope.keras, keras, numpy, tensorflow as tf

def slow():
    for _ in range(10):
        time.sleep(0.02)
        yield numpy.ones((4, 2), "float32"), numpy.ones((4, 1), "float32")

shapes = (tf.TensorSpec((4, 2)), tf.TensorSpec((4, 1)))
model = keras.Sequential([keras.layers.Dense(1)])
model.compile("sgd", "mse")
dataset = tf.data.Dataset.from_generator(slow, output_signature=shapes).repeat()
model.fit(dataset, steps_per_epoch=20, verbose=0, callbacks=[idlescope.keras.Callback()])
"""

OWN_LOOPS = """
import time
import idlescope, tensorflow as tf

def slow(index):
    time.sleep(0.02)
    return index

dataset = tf.data.Dataset.range(20).map(lambda i: tf.numpy_function(slow, [i], tf.int64))
assert sum(int(number) for number in dataset) == 190
print(idlescope.snapshot()["data_wait_ns"])
assert tf.function(lambda source: next(source))(iter(dataset)) == 0
"""


def mean_wait(done):
    return done.summary["steady"]["data_wait_ns"] / done.summary["steps"]["count"] / MS


@pytest.mark.parametrize(("workers", "least", "most"), [(0, 19.9, 26), (2, 6, 15)])
def test_pytorch(workers, least, most):
    script = EXAMPLES / "pytorch_training.py"
    done = profile(needs(TORCH_PYTHON), "-m", "idlescope", script, "--workers", workers)
    assert done.calls["step"] == done.calls["step/data"] == 80
    assert least <= mean_wait(done) <= most
    assert done.stdout.count("loss") == 2
    # The loader only sleeps, while OpenMP's idle threads spin.
    assert "loader thread" not in done.stderr
    assert workers or done.summary["host"]["loaders"] == 0


@pytest.mark.parametrize(("pipeline", "least", "most"), [("slow", 17, 26), ("fast", 0, 2)])
def test_keras(pipeline, least, most):
    done = profile(sys.executable, "-m", "idlescope", EXAMPLES / "keras_training.py", pipeline)
    assert done.calls["step"] == 80
    assert least <= done.regions["step/data"]["p50_ns"] / MS <= most
    notes = " ".join(done.summary["verdict"]["notes"])
    assert "TensorFlow sees no GPU" in notes and "memory up front" in notes


def test_the_keras_callback():
    done = profile(sys.executable, "-c", BY_HAND)
    assert done.calls["step"] == 20
    assert 17 <= done.regions["step/data"]["p50_ns"] / MS <= 26


def test_a_tf_data_loop_is_marked_and_a_fetch_in_a_graph_is_unknown(tmp_path):
    (tmp_path / "loops.py").write_text(OWN_LOOPS)
    done = profile(sys.executable, "-m", "idlescope", tmp_path / "loops.py")
    assert done.calls["step"] == 20
    assert 400 <= int(done.stdout) / MS <= 600
    assert done.summary["data_wait_ns"] is None
    assert "not measured" in done.stderr
