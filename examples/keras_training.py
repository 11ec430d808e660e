"""A Keras model that knows nothing of idlescope, on a slow or a fast tf.data pipeline.

python -m idlescope examples/keras_training.py slow
"""

import argparse
import time

import keras
import numpy as np
import tensorflow as tf


def make_batch(index: int) -> tuple[np.ndarray, np.ndarray]:
    """Noisy sine waves (label 0) and square waves (label 1)."""
    time.sleep(0.02)  # Stands for reading and decoding.
    random = np.random.default_rng(index)
    labels = random.integers(2, size=64)
    sines = np.sin(np.linspace(0, 25, 128))
    waves = np.where(labels[:, None] == 1, np.sign(sines), sines) + random.normal(0, 0.3, (64, 128))
    return waves.astype(np.float32), labels


def load(index: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    waves, labels = tf.numpy_function(make_batch, [index], (tf.float32, tf.int64))
    return tf.ensure_shape(waves, (64, 128)), tf.ensure_shape(labels, (64,))


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("pipeline", choices=("slow", "fast"))
    parser.add_argument("--steps-per-execution", type=int, default=1)
    options = parser.parse_args()

    dataset = tf.data.Dataset.range(40).map(load)
    if options.pipeline == "fast":  # Decode once, before training.
        dataset = tf.data.Dataset.from_tensor_slices(dataset.batch(40).get_single_element())
    model = keras.Sequential(
        [keras.layers.Dense(64, activation="relu"), keras.layers.Dense(2, activation="softmax")]
    )
    model.compile(
        "sgd", "sparse_categorical_crossentropy", steps_per_execution=options.steps_per_execution
    )
    model.fit(dataset, epochs=2, shuffle=False, verbose=2)


if __name__ == "__main__":
    main()
