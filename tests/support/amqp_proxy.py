"""A relay in front of a test node, which cuts the connection or acts at a chosen commit."""

import select
import socket
import struct
import threading
from contextlib import suppress

COMMIT = struct.pack(">HH", 90, 20)
# From here on, each batch of a replay is four commits: its intent, its copies, its outcome and its removals.
FIRST_BATCH = b'"intent": {'


class CommitProxy:
    """Calls `action()` just before it passes on the `nth` commit of a connection.

    `cut` is `before` to drop that commit with the connection, or `after` to pass it on and drop only the answer.
    With `marker`, commits count from the first frame that has those bytes.
    """

    def __init__(self, port, nth, cut=None, action=lambda: None, marker=b""):
        self._marker = marker
        self._upstream, self._nth, self._cut, self._action = port, nth, cut, action
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self.reached = False

    def __enter__(self):
        threading.Thread(target=self._serve, daemon=True).start()
        return self

    def __exit__(self, *exc_info):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _serve(self):
        with suppress(OSError):
            while True:
                threading.Thread(target=self._relay, args=[self._listener.accept()[0]], daemon=True).start()

    def _relay(self, client):
        with client, socket.create_connection(("127.0.0.1", self._upstream)) as broker, suppress(OSError):
            for end in (client, broker):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            broker.sendall(client.recv(8, socket.MSG_WAITALL))
            commits, counting = 0, False
            while True:
                if broker in select.select([client, broker], [], [])[0]:
                    if not (data := broker.recv(1 << 16)):
                        return
                    client.sendall(data)
                    continue
                if len(head := client.recv(7, socket.MSG_WAITALL)) < 7:
                    return
                rest = client.recv(int.from_bytes(head[3:], "big") + 1, socket.MSG_WAITALL)
                counting = counting or self._marker in rest
                is_commit = counting and head[0] == 1 and rest[:4] == COMMIT
                commits += is_commit
                if is_commit and commits == self._nth:
                    self.reached = True
                    self._action()
                    if self._cut == "after":
                        broker.sendall(head + rest)
                        broker.recv(1)
                    if self._cut:
                        return
                broker.sendall(head + rest)
