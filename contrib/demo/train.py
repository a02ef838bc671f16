"""The job in recording.tar.xz: a small Keras classifier of noisy waves.

From step 1170 one sensor reads zero, which normalise() turns into NaN. TensorFlow's
debugger is on for the last steps. Usage: train.py RUN_DIRECTORY
"""

# mypy: disable-error-code=import

import sys
from typing import Any

import keras
import numpy as np
import tensorflow as tf

KINDS, SAMPLES, BATCH = 8, 32, 64
DEBUG_FROM, DEAD_FROM, LAST_STEP = 1168, 1170, 1173


def read_waves(count: int, has_dead_sensor: bool = False) -> tuple[Any, Any]:
    kinds = np.random.randint(KINDS, size=count)
    phases = np.random.uniform(0, 2 * np.pi, (count, 1))
    waves = np.sin(np.outer(kinds + 1, np.linspace(0, 2 * np.pi, SAMPLES)) + phases)
    waves += np.random.normal(0, 0.9, waves.shape)
    if has_dead_sensor:
        waves[0] = 0
    return waves.astype("float32"), kinds


def normalise(waves: Any) -> Any:
    peak = tf.reduce_max(tf.abs(waves), axis=1, keepdims=True)
    return waves / peak


def main(directory: str) -> None:
    keras.utils.set_random_seed(1)
    dense = keras.layers.Dense
    model = keras.Sequential([keras.Input((SAMPLES,)), dense(32, "tanh"), dense(32, "relu"),
                              dense(KINDS)])
    optimizer = keras.optimizers.Adam(0.002)
    cross_entropy = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    saver = tf.train.CheckpointManager(tf.train.Checkpoint(model=model), directory, None)
    held_waves, held_kinds = read_waves(2000)

    def train_step(waves: Any, kinds: Any) -> Any:
        with tf.GradientTape() as tape:
            loss = cross_entropy(kinds, model(normalise(waves)))
        optimizer.apply(tape.gradient(loss, model.trainable_weights), model.trainable_weights)
        return loss

    compiled_step = tf.function(train_step)
    with tf.summary.create_file_writer(directory).as_default():
        for step in range(1, LAST_STEP + 1):
            if step == DEBUG_FROM:
                tf.debugging.experimental.enable_dump_debug_info(directory, "CURT_HEALTH", -1)
                compiled_step = tf.function(train_step)  # traced again, with the debugger's ops
            loss = compiled_step(*read_waves(BATCH, has_dead_sensor=step >= DEAD_FROM))
            tf.summary.scalar("loss", loss, step)
            if step % 25 == 0:
                guesses = model(normalise(held_waves))
                tf.summary.scalar("val_loss", cross_entropy(held_kinds, guesses), step)
                tf.summary.scalar("val_accuracy", np.mean(np.argmax(guesses, 1) == held_kinds),
                                  step)
            if step % 200 == 0:
                saver.save(step)


if __name__ == "__main__":
    main(sys.argv[1])
