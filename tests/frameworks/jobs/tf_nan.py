"""Samples three values, makes a NaN under the debugger, and lives on until told to end."""
import sys

import tensorflow as tf
from tensorflow.python.eager import monitoring

timer = monitoring.Sampler("/job/save", monitoring.ExponentialBuckets(0.5, 1.3, 40), "Seconds.")
for seconds in 0.5, 0.6, 12.0:
    timer.get_cell().add(seconds)
tf.debugging.experimental.enable_dump_debug_info(sys.argv[1], "FULL_HEALTH")


@tf.function
def train_step(x):
    return tf.reduce_sum(tf.math.log(x))  # BORN


train_step(tf.constant([1.0, -1.0]))
sys.stdin.readline()
