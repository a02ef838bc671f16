"""TensorFlow's own test servicer, on loopback. Prints its port, then answers queries by line."""
import concurrent.futures
import json
import sys

import grpc
from tensorflow.python.debug.lib import debug_service_pb2_grpc, grpc_debug_test_server

servicer = grpc_debug_test_server.EventListenerTestServicer(0, None)
server = grpc.server(concurrent.futures.ThreadPoolExecutor(2))
debug_service_pb2_grpc.add_EventListenerServicer_to_server(servicer, server)
print(server.add_insecure_port("127.0.0.1:0"), flush=True)
server.start()
for line in sys.stdin:
    name, *arguments = json.loads(line)
    print(json.dumps(getattr(servicer, f"query_{name}")(*arguments)), flush=True)
