"""A library's sampler and three checkpoints. Prints what TensorFlow and a clock say of them."""

import json
import sys
import time

import tensorflow as tf
from tensorflow.python.eager import monitoring

buckets = monitoring.ExponentialBuckets(0.5, 1.3, 40)
# The name must be free again once the job has dropped its sampler.
monitoring.Sampler("/library/save_seconds", buckets, "Dropped.").get_cell().add(99)
timer = monitoring.Sampler("/library/save_seconds", buckets, "Time to save.", "kind", "disk")
for seconds in 0.1, 0.5, 7, 20000:
    timer.get_cell("full", "ssd").add(seconds)
timer.get_cell("delta", "nfs").add(2)

checkpoint = tf.train.Checkpoint(weights=tf.Variable(tf.ones([500, 500])))
began = time.monotonic()
for _ in range(3):
    path = checkpoint.save(f"{sys.argv[1]}/ckpt")
saving_s = time.monotonic() - began
checkpoint.restore(path)

full = timer.get_cell("full", "ssd").value()
report = {"saving_s": saving_s, "limits": list(full.bucket_limit), "bucket": list(full.bucket)}
print(json.dumps(report), flush=True)
input()
