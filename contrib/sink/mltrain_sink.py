#!/usr/bin/python3
"""Print the tracebacks that collectd-mltrain relays, as Python would print them.

Needs grpcio and protobuf (Debian: python3-grpcio, python3-protobuf). It has no
TLS and no authentication, so it listens on loopback unless told otherwise.
"""

# protobuf's type stubs may or may not be installed.
# mypy: no-warn-unused-ignores

from __future__ import annotations

import argparse
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import grpc
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory  # type: ignore

MAX_MESSAGE_BYTES = 64 << 20  # the plugin trims a message that is refused

# The fields that we read, as (number, name, type). "*" marks a repeated field.
SCHEMA = {
    "String": [(1, "id", "int64"), (2, "text", "string")],
    "Frame": [
        (2, "line", "int32"),
        (6, "file", "int64"),
        (7, "function", "int64"),
        (8, "code", "int64"),
    ],
    "Stack": [(1, "frames", "*Frame")],
    "Op": [(1, "name", "string"), (4, "stack", "Stack")],
    "Graph": [(1, "ops", "*Op"), (2, "strings", "*String")],
    "Call": [
        (2, "key", "string"),
        (3, "origin", "Stack"),
        (4, "strings", "*String"),
        (5, "graph", "Graph"),
    ],
    "File": [(1, "host", "string"), (2, "path", "string"), (5, "lines", "*string")],
    "Files": [(1, "files", "*File")],
}

HEADLINES = {
    "nonfinite": "first NaN or Inf",
    "exception": "exception",
    "stall": "stalled",
    "call": "new call stack",
}


def message_classes() -> dict[str, Any]:
    """Build the classes at run time, so that there is no code to generate."""
    field = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="sink.proto", syntax="proto3")
    for message_name, fields in SCHEMA.items():
        message = file.message_type.add(name=message_name)
        for number, name, kind in fields:
            label = field.LABEL_REPEATED if kind[0] == "*" else field.LABEL_OPTIONAL
            added = message.field.add(name=name, number=number, label=label)
            kind = kind.lstrip("*")
            if kind in SCHEMA:
                added.type, added.type_name = field.TYPE_MESSAGE, f".{kind}"
            else:
                added.type = getattr(field, f"TYPE_{kind.upper()}")
    pool = descriptor_pool.DescriptorPool()
    pool.AddSerializedFile(file.SerializeToString())
    # protobuf 4.22 moved this function, and 6 removed it from the old place.
    class_of = getattr(message_factory, "GetMessageClass", None) or getattr(
        message_factory.MessageFactory(pool), "GetPrototype"
    )
    return {name: class_of(pool.FindMessageTypeByName(name)) for name in SCHEMA}


def printable(text: str) -> str:
    """Escape whatever a terminal would act on, line breaks included."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def stack_lines(stack: Any, table: Any) -> list[str]:
    strings = {row.id: row.text for row in table if row.id != 0}
    lines = []
    for frame in stack.frames:
        file, function = strings.get(frame.file, "?"), strings.get(frame.function, "?")
        lines.append(f'  File "{file}", line {frame.line}, in {function}')
        if strings.get(frame.code):
            lines.append(f"    {strings[frame.code]}")
    return lines


def call_lines(call: Any, metadata: dict[str, str]) -> list[str]:
    cause = metadata.get("mltrain-cause", "call")
    op_type, _, op_name = metadata.get("mltrain-op-bin", "").partition(" ")
    headline = HEADLINES.get(cause, cause)
    if "mltrain-run" in metadata:
        headline = f"run {metadata['mltrain-run']}: {headline}"
    if op_type or op_name:
        headline += f", op {op_type}" + (f' "{op_name}"' if op_name else "")
    if call.key:
        headline += f", in graph {call.key}"

    origin = stack_lines(call.origin, call.strings)
    lines = ["", f"== {headline}", "Traceback (most recent call last):", *origin]
    lines += metadata.get("mltrain-exception-bin", "").splitlines()
    op = next((op for op in call.graph.ops if op.name == op_name), None)
    defined = stack_lines(op.stack, call.graph.strings) if op else []
    if defined and defined != origin:
        lines += [f'Op "{op_name}" was defined at (most recent call last):', *defined]
    return lines


class Printer:
    """The two methods. Each answers with no bytes, which is an empty EventReply."""

    def __init__(self) -> None:
        self._lock = threading.Lock()

    def show(self, lines: list[str]) -> None:
        with self._lock:
            print("\n".join(map(printable, lines)), flush=True)

    def tracebacks(self, call: Any, context: Any) -> bytes:
        metadata = {
            key: value.decode(errors="replace") if isinstance(value, bytes) else value
            for key, value in context.invocation_metadata()
        }
        self.show(call_lines(call, metadata))
        return b""

    def source_files(self, request: Any, context: Any) -> bytes:
        self.show([f"-- source {f.host}:{f.path}, {len(f.lines)} lines" for f in request.files])
        return b""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--listen",
        default="127.0.0.1:6064",
        metavar="HOST:PORT",
        help="port 0 picks a free one (default: %(default)s)",
    )
    address = parser.parse_args().listen
    host, _, port = address.rpartition(":")
    if not host or not port.isdecimal() or int(port) > 65535:
        parser.error("--listen takes HOST:PORT")
    getattr(sys.stdout, "reconfigure")(errors="backslashreplace")

    classes, printer = message_classes(), Printer()
    unary = grpc.unary_unary_rpc_method_handler
    methods = {
        "SendTracebacks": unary(printer.tracebacks, classes["Call"].FromString),
        "SendSourceFiles": unary(printer.source_files, classes["Files"].FromString),
    }
    server = grpc.server(
        ThreadPoolExecutor(2),
        handlers=[grpc.method_handlers_generic_handler("tensorflow.EventListener", methods)],
        # With gRPC's default of SO_REUSEPORT, a second sink would take half the calls.
        options=[("grpc.max_receive_message_length", MAX_MESSAGE_BYTES), ("grpc.so_reuseport", 0)],
    )
    try:
        bound = server.add_insecure_port(address)
    except RuntimeError:
        sys.exit(f"{parser.prog}: cannot listen on {address}")

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        server.start()
        printer.show([f"listening on {host}:{bound}"])
        server.wait_for_termination()
    except KeyboardInterrupt:
        server.stop(grace=1).wait()


if __name__ == "__main__":
    main()
