"""A real HTTP server on loopback that records what arrives and answers as told."""

import json
import threading
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

from tests.support.waiting import free_port

MINED = (200, {"returncode": 0, "stdout": "", "stderr": ""})
DOWN = 'connection failed: connection to server at "127.0.0.1", port 5432 failed: Connection refused'
READ_ONLY = "cannot execute INSERT in a read-only transaction"
_FRAME = '  File "/opt/palace/lib/python3.12/site-packages/mempalace/cli.py", line 712, in main\n    dispatch(args)\n'
TRACEBACK = f"Traceback (most recent call last):\n{_FRAME * 8}psycopg.OperationalError: {DOWN}\n"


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
            receiver.checks.append(request)
            reply = receiver.health() if callable(receiver.health) else (receiver.health, {})
        elif self.path.startswith("/search/fast?"):
            reply = receiver.search(request)
        elif self.command == "OPTIONS":  # As a proxy passes it on, to a server that only takes POST.
            reply = (503 if receiver.health == 503 else 405, {})
        else:
            receiver.requests.append(request)
            reply = receiver.reply(request) if callable(receiver.reply) else receiver.reply
        if reply is None or isinstance(reply, bytes):
            self.wfile.write(reply or b"")
            return
        status, body, *headers = reply
        payload = body if isinstance(body, bytes) else json.dumps(body).encode()
        with suppress(OSError):
            self.send_response(status)
            for name, value in {"Content-Length": len(payload), **dict(*headers)}.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(payload)

    do_DELETE = do_GET = do_OPTIONS = do_PATCH = do_PUT = do_POST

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
    """Set `reply` to `(status, body[, headers])`, raw bytes, None to hang up, or a function that gives one.

    It keeps its address while it is down, so `stop()` and `start()` stage an outage.
    """

    def __init__(self, reply=MINED, tls=None, host="127.0.0.1", port=None, in_turn=False):
        self.in_turn = in_turn  # One request at a time, in the order of their connections.
        self.reply = reply
        self.health = 200  # A status, or a function that gives a whole reply.
        self.checks = []
        self.requests = []
        self.address = (host, port or free_port())
        self.url = f"{'https' if tls else 'http'}://{host}:{self.address[1]}"
        self._tls = tls
        self._server = None

    @property
    def bodies(self):
        return [request.body for request in self.requests]

    def search(self, request):
        return 404, {"detail": "Not Found"}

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


class Palace(Receiver):
    """The palace daemon, as in the source of version 1.10, on PostgreSQL. `/health` stays 200 when that stops.

    `stored` is what the database really got, and `manifests` the directories that have their sessions' manifests.
    """

    def __init__(self, **options):
        super().__init__(self.answer, **options)
        self.stored = []
        self.manifests = set()
        self.login_error = None
        self.write_error = None  # Alone, it is a database that is read-only, or that stops once a mine has logged in.

    def backend(self, up):
        self.login_error = self.write_error = None if up else DOWN

    def search(self, request):
        self.checks.append(request)
        if "q" not in parse_qs(urlsplit(request.path).query):
            return 422, {"detail": [{"loc": ["query", "q"], "msg": "Field required"}]}
        return (500, {"detail": self.login_error}) if self.login_error else (200, [])

    def answer(self, request):
        return {"/mine": self._mine, "/silent-save": self._save}[request.path](request.body)

    def _mine(self, body):
        mode = body.get("mode", "convos")
        if not isinstance(body.get("dir"), str) or mode not in ("convos", "projects", "session"):
            return 422, {"detail": [{"loc": ["body"], "msg": "not a mine request"}]}
        if not body["dir"].startswith("/") or body["dir"].endswith(".jsonl"):
            return 400, {"detail": "not a directory"}
        if self.write_error and mode != "session":
            return 200, {"returncode": 1, "stdout": "  MemPalace Mine -- Conversations\n", "stderr": TRACEBACK}
        if self.write_error:
            # Without a login, the miner logs the exception and goes on without a collection.
            error = "'NoneType' object has no attribute 'upsert'" if self.login_error else self.write_error
            lines = [f"  WARN failed to write {name}.jsonl: {error}\n" for name in ("5f1c", "9be0")]
            ending = "\nWrote 0 session manifest drawers; skipped 2.\n"
            stderr = "".join([TRACEBACK if self.login_error else "", *lines, ending])
            return 200, {"returncode": 0, "stdout": "  MemPalace Mine — Sessions (manifest mode)\n", "stderr": stderr}
        self.stored.append(body)
        if mode != "projects":
            (self.manifests.add if mode == "session" else self.manifests.discard)(body["dir"].rstrip("/"))
        return MINED

    def _save(self, body):
        if not body.get("entry"):
            return 400, {"detail": "no entry"}
        error = "wing contains invalid path characters" if "/" in body.get("wing", "") else self.write_error
        if error:
            return 500, {"detail": f"silent save failed: {error}"}
        self.stored.append(body)
        return 200, {"count": 1, "queued": False, "entry_id": len(self.stored), "systemMessage": "saved"}
