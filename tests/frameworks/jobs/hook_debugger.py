"""Twenty calls under the debugger, then a wait. With "late", the hook starts after them."""

import sys

import tensorflow as tf

tf.debugging.experimental.enable_dump_debug_info(sys.argv[1], tensor_debug_mode="FULL_HEALTH")


@tf.function
def step(x):
    return x * 2.0


for _ in range(20):
    step(tf.constant(1.0))

if "late" in sys.argv:
    import mltrain_hook

    mltrain_hook.start(sys.argv[1])
print("ready", flush=True)
input()
