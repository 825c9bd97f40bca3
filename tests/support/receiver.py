"""A real HTTP server on loopback that records what arrives and answers as told."""

import json
import threading
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.waiting import free_port

MINED = (200, {"returncode": 0, "stdout": "", "stderr": ""})


@dataclass
class Request:
    method: str
    path: str
    headers: object
    raw: bytes

    @property
    def body(self):
        return json.loads(self.raw)


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        receiver = self.server.receiver
        length = int(self.headers.get("Content-Length", 0))
        request = Request(self.command, self.path, self.headers, self.rfile.read(length))
        if len(request.raw) < length:
            return
        if self.path == "/health":
            reply = (receiver.health, {})
        else:
            receiver.requests.append(request)
            reply = receiver.reply(request) if callable(receiver.reply) else receiver.reply
        if reply is None:
            return
        status, body, *headers = reply
        payload = body if isinstance(body, bytes) else json.dumps(body).encode()
        with suppress(OSError):
            self.send_response(status)
            for name, value in {"Content-Length": len(payload), **dict(*headers)}.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(payload)

    do_GET = do_PUT = do_POST

    def log_message(self, *args):
        pass


class _Server(ThreadingHTTPServer):
    request_queue_size = 256

    def process_request(self, request, client_address):
        if self.receiver.in_turn:
            self.process_request_thread(request, client_address)
        else:
            super().process_request(request, client_address)

    def handle_error(self, request, client_address):
        """Clients are killed on purpose."""


class Receiver:
    """Set `reply` to `(status, body[, headers])`, None to hang up, or a function of the request that gives one.

    It keeps its address while it is down, so `stop()` and `start()` stage an outage.
    """

    def __init__(self, reply=MINED, tls=None, host="127.0.0.1", port=None, in_turn=False):
        self.in_turn = in_turn  # One request at a time, in the order of their connections.
        self.reply = reply
        self.health = 200
        self.requests = []
        self.address = (host, port or free_port())
        self.url = f"{'https' if tls else 'http'}://{host}:{self.address[1]}"
        self._tls = tls
        self._server = None

    @property
    def bodies(self):
        return [request.body for request in self.requests]

    def start(self):
        self._server = _Server(self.address, _Handler)
        self._server.receiver = self
        if self._tls:
            self._server.socket = self._tls.wrap_socket(self._server.socket, server_side=True)
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def stop(self, *exc_info):
        if self._server:
            self._server.shutdown()
            self._server.server_close()
            self._server = None

    __enter__ = start
    __exit__ = stop
