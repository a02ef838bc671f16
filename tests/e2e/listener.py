"""A real grpcio tensorflow.EventListener on loopback that records what it gets.

    with Listener() as listener:
        ...  # point a Sink at listener.address
        (call,) = listener.wait_tracebacks(1)
        assert call.origin[-1].function == "train"

To start late, make the Listener, hand out its address, and call start() later.
"""

# protobuf's type stubs may or may not be installed.
# mypy: no-warn-unused-ignores

from __future__ import annotations

import socket
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Callable, NamedTuple

import grpc
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory  # type: ignore

TRACEBACKS, SOURCE_FILES = "SendTracebacks", "SendSourceFiles"
GRAPH_EXECUTION, EAGER_EXECUTION = 1, 2

# Deliberately not made from proto/listener.proto: a wrong number there must fail a test.
_SCHEMA = {
    "Entry": "1 key int64, 2 value string",
    "Trace": "2 lineno int32, 6 file_id int64, 7 function_id int64, 8 line_id int64",
    "CodeDef": "1 traces *Trace",
    "OpLogEntry": "1 name string, 3 types *string, 4 code_def CodeDef",
    "OpLogProto": "1 log_entries *OpLogEntry, 2 id_to_string *Entry",
    "CallTraceback": "1 call_type int32, 2 call_key string, 3 origin_stack CodeDef,"
    "4 origin_id_to_string *Entry, 5 graph_traceback OpLogProto, 6 graph_version int64",
    "File": "1 host string, 2 file_path string, 5 lines *string",
    "DebuggedSourceFiles": "1 source_files *File",
}


def _message_classes() -> dict[str, Any]:
    field = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="listener.proto", syntax="proto3")
    for message_name, fields in _SCHEMA.items():
        message = file.message_type.add(name=message_name)
        for number, name, kind in map(str.split, fields.split(",")):
            label = field.LABEL_REPEATED if kind[0] == "*" else field.LABEL_OPTIONAL
            added = message.field.add(name=name, number=int(number), label=label)
            kind = kind.lstrip("*")
            if kind in _SCHEMA:
                added.type, added.type_name = field.TYPE_MESSAGE, f".{kind}"
            else:
                added.type = getattr(field, f"TYPE_{kind.upper()}")
    pool = descriptor_pool.DescriptorPool()
    pool.AddSerializedFile(file.SerializeToString())
    class_of = getattr(message_factory, "GetMessageClass", None) or getattr(
        message_factory.MessageFactory(pool), "GetPrototype"
    )
    return {name: class_of(pool.FindMessageTypeByName(name)) for name in _SCHEMA}


_CLASSES = _message_classes()


class Frame(NamedTuple):
    file: str
    line: int
    function: str
    code: str


@dataclass
class Traceback:
    call_type: int
    call_key: str
    graph_version: int
    origin: list[Frame]
    ops: dict[str, list[Frame]]
    metadata: dict[str, str]
    payload: bytes


@dataclass
class SourceFile:
    host: str
    path: str
    lines: list[str]
    metadata: dict[str, str]


def _strings(entries: Any) -> dict[int, str]:
    return {entry.key: entry.value if entry.key else "" for entry in entries}


def _frames(code_def: Any, strings: dict[int, str]) -> list[Frame]:
    return [
        Frame(strings[t.file_id], t.lineno, strings[t.function_id], strings[t.line_id])
        for t in code_def.traces
    ]


def _traceback(payload: bytes, metadata: dict[str, str]) -> Traceback:
    call = _CLASSES["CallTraceback"].FromString(payload)
    origin = _frames(call.origin_stack, _strings(call.origin_id_to_string))
    strings = _strings(call.graph_traceback.id_to_string)
    ops = {op.name: _frames(op.code_def, strings) for op in call.graph_traceback.log_entries}
    return Traceback(
        call.call_type, call.call_key, call.graph_version, origin, ops, metadata, payload
    )


class Certificates:
    """A new authority, with a certificate for a loopback server and one for a client."""

    def __init__(self, directory: Path) -> None:
        directory.mkdir(parents=True, exist_ok=True)
        self._directory = directory
        self.ca_cert, ca_key = self._make("ca")
        signed = ["-CA", str(self.ca_cert), "-CAkey", str(ca_key)]
        signed += ["-addext", "basicConstraints=CA:FALSE"]
        self.server_cert, self.server_key = self._make(
            "server", *signed, "-addext", "subjectAltName=IP:127.0.0.1"
        )
        self.client_cert, self.client_key = self._make("client", *signed)

    def _make(self, name: str, *options: str) -> tuple[Path, Path]:
        cert, key = self._directory / f"{name}.crt", self._directory / f"{name}.key"
        command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -days 2"
        files = ["-out", str(cert), "-keyout", str(key)]
        subprocess.run(
            [*command.split(), "-subj", f"/CN=mltrain test {name}", *files, *options],
            check=True,
            capture_output=True,
        )
        return cert, key


class Listener:
    """`tracebacks` and `sources` hold what was acknowledged; `attempts` names the
    method of every call that reached a handler, whatever became of it.

    `max_bytes` is the receive limit: None for no limit, 4 << 20 for gRPC's usual one.
    """

    def __init__(
        self,
        *,
        port: int = 0,
        tls: Certificates | None = None,
        require_client_cert: bool = False,
        max_bytes: int | None = None,
        methods: tuple[str, ...] = (TRACEBACKS, SOURCE_FILES),
    ) -> None:
        # Bound but not listening: the port refuses connections whenever the server
        # is down, and no other process is given it.
        self._reservation = socket.socket()
        self._reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
        self._reservation.bind(("127.0.0.1", port))
        self.port: int = self._reservation.getsockname()[1]
        self.address = f"{'grpcs' if tls else 'grpc'}://127.0.0.1:{self.port}"
        self.tracebacks: list[Traceback] = []
        self.sources: list[SourceFile] = []
        self.attempts: list[str] = []
        self._tls, self._require_client_cert = tls, require_client_cert
        self._max_bytes, self._methods = max_bytes, methods
        self._server: Any = None
        self._changed = threading.Condition()
        self._hanging: set[str] = set()
        self._fatal: set[str] = set()
        self._failures: dict[str, list[tuple[Any, str]]] = {name: [] for name in methods}

    def __enter__(self) -> Listener:
        return self.start()

    def __exit__(self, *_: object) -> None:
        self.close()

    def start(self) -> Listener:
        """Also starts it again, on the same port, after stop() or a death."""
        self.stop()
        handlers = {
            name: grpc.unary_unary_rpc_method_handler(self._handler(name))
            for name in self._methods
        }
        server = grpc.server(
            ThreadPoolExecutor(8),
            handlers=[grpc.method_handlers_generic_handler("tensorflow.EventListener", handlers)],
            options=[("grpc.max_receive_message_length", self._max_bytes or -1)],
        )
        if self._tls:
            credentials = grpc.ssl_server_credentials(
                [(self._tls.server_key.read_bytes(), self._tls.server_cert.read_bytes())],
                self._tls.ca_cert.read_bytes() if self._require_client_cert else None,
                self._require_client_cert,
            )
            server.add_secure_port(f"127.0.0.1:{self.port}", credentials)
        else:
            server.add_insecure_port(f"127.0.0.1:{self.port}")
        self._server = server
        server.start()
        return self

    def stop(self) -> None:
        """Refuses connections from now on. An answer on its way still gets out."""
        if self._server:
            self._server.stop(grace=0.5).wait()
            self._server = None

    def close(self) -> None:
        self.stop()
        self._reservation.close()

    def hang(self, method: str = TRACEBACKS) -> None:
        """Leaves calls unanswered until resume(), or until the client gives up."""
        with self._changed:
            self._hanging.add(method)

    def resume(self) -> None:
        with self._changed:
            self._hanging.clear()
            self._changed.notify_all()

    def die_during(self, method: str = TRACEBACKS) -> None:
        """Takes the server down in the middle of the next such call."""
        with self._changed:
            self._fatal.add(method)

    def fail(self, method: str, code: Any, message: str = "", times: int = 1) -> None:
        """Answers the next calls with a grpc.StatusCode."""
        with self._changed:
            self._failures[method] += [(code, message)] * times

    def wait(self, condition: Callable[[], object], timeout_s: float = 20) -> None:
        with self._changed:
            assert self._changed.wait_for(condition, timeout_s), (
                f"after {timeout_s} s: {len(self.tracebacks)} tracebacks and "
                f"{len(self.sources)} source files, from the calls {self.attempts}"
            )

    def wait_tracebacks(self, count: int, timeout_s: float = 20) -> list[Traceback]:
        self.wait(lambda: len(self.tracebacks) >= count, timeout_s)
        return list(self.tracebacks)

    def wait_sources(self, count: int, timeout_s: float = 20) -> list[SourceFile]:
        self.wait(lambda: len(self.sources) >= count, timeout_s)
        return list(self.sources)

    def wait_attempts(self, count: int, timeout_s: float = 20) -> None:
        self.wait(lambda: len(self.attempts) >= count, timeout_s)

    def _notify(self) -> None:
        with self._changed:
            self._changed.notify_all()

    def _handler(self, method: str) -> Callable[[bytes, Any], bytes]:
        def handle(payload: bytes, context: Any) -> bytes:
            context.add_callback(self._notify)
            with self._changed:
                self.attempts.append(method)
                self._changed.notify_all()
                if method in self._fatal:
                    self._fatal.remove(method)
                    # From another thread: stop() waits for this handler to return.
                    threading.Thread(target=self._server.stop, args=(None,)).start()
                    self._changed.wait_for(lambda: not context.is_active())
                self._changed.wait_for(
                    lambda: method not in self._hanging or not context.is_active()
                )
                if context.is_active():
                    if self._failures[method]:
                        context.abort(*self._failures[method].pop(0))
                    self._record(method, payload, context)
                    self._changed.notify_all()
            return b""

        return handle

    def _record(self, method: str, payload: bytes, context: Any) -> None:
        metadata = {
            key: value.decode() if isinstance(value, bytes) else value
            for key, value in context.invocation_metadata()
        }
        if method == TRACEBACKS:
            self.tracebacks.append(_traceback(payload, metadata))
        else:
            for file in _CLASSES["DebuggedSourceFiles"].FromString(payload).source_files:
                source = SourceFile(file.host, file.file_path, list(file.lines), metadata)
                self.sources.append(source)
