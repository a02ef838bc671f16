"""An HTTP/2 server on loopback that answers with the frames that a test gives it."""
import socketserver
import struct
import threading

DATA, HEADERS, RST_STREAM, SETTINGS, GOAWAY = 0, 1, 3, 4, 7
END_STREAM, ACK, END_HEADERS = 1, 1, 4
PREFACE_BYTES = 24


def frame(kind, flags, payload=b"", stream=1):
    return len(payload).to_bytes(3, "big") + struct.pack(">BBI", kind, flags, stream) + payload


def headers(fields, end=False):
    """Each field is an HPACK literal, so names and values are under 127 bytes."""
    block = b"".join(bytes([0, len(name)]) + name.encode() + bytes([len(value)]) + value.encode()
                     for name, value in fields.items())
    return frame(HEADERS, END_HEADERS | (END_STREAM if end else 0), block)


def reset(code):
    return frame(RST_STREAM, 0, struct.pack(">I", code))


def http_status(status):
    return headers({":status": str(status)}, end=True)


def grpc_status(status):
    return headers({"grpc-status": str(status)}, end=True)


GOING_AWAY = frame(GOAWAY, 0, struct.pack(">II", 1, 0), stream=0)
GRPC_HEADERS = headers({":status": "200", "content-type": "application/grpc"})
EMPTY_MESSAGE = frame(DATA, 0, bytes(5))
END = frame(DATA, END_STREAM)
OK = GRPC_HEADERS + EMPTY_MESSAGE + grpc_status(0)


class ScriptedServer(socketserver.ThreadingTCPServer):
    """`answer` gets a request's body and returns frames, or None to hang up. `bodies` has
    every request. A body must fit HTTP/2's first window of 64 KiB."""
    daemon_threads = True

    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            self.rfile.read(PREFACE_BYTES)
            self.wfile.write(frame(SETTINGS, 0, stream=0))
            body = b""
            while len(head := self.rfile.read(9)) == 9:
                payload = self.rfile.read(int.from_bytes(head[:3], "big"))
                kind, flags = head[3:5]
                if kind == SETTINGS and not flags & ACK:
                    self.wfile.write(frame(SETTINGS, ACK, stream=0))
                if kind == DATA:
                    body += payload
                if kind == DATA and flags & END_STREAM:
                    self.server.bodies.append(body)
                    if (frames := self.server.answer(body)) is None:
                        return
                    self.wfile.write(frames)

    def __init__(self, answer):
        super().__init__(("127.0.0.1", 0), self.Handler)
        self.answer, self.bodies = answer, []
        self.address = f"grpc://127.0.0.1:{self.server_address[1]}"
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()
