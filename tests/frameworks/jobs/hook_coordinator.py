"""Five closures through a ClusterCoordinator. With "late", the hook starts after them.

TensorFlow's servers listen on every interface: run this in a network namespace of its own.
"""

import sys

import tensorflow as tf

cluster = tf.train.ClusterSpec({"worker": ["localhost:2222"], "ps": ["localhost:2223"]})
servers = [tf.distribute.Server(cluster, job_name=job, protocol="grpc") for job in cluster.jobs]
resolver = tf.distribute.cluster_resolver.SimpleClusterResolver(cluster, rpc_layer="grpc")
strategy = tf.distribute.ParameterServerStrategy(resolver)
coordinator = tf.distribute.coordinator.ClusterCoordinator(strategy)
with strategy.scope():
    total = tf.Variable(0.0)


@tf.function
def step():
    return total.assign_add(1.0)


for _ in range(5):
    coordinator.schedule(step).fetch()
coordinator.join()

if "late" in sys.argv:
    import mltrain_hook

    mltrain_hook.start(sys.argv[1])
print("ready", flush=True)
input()
