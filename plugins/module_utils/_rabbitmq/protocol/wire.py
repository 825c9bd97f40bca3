"""The layouts and numbers of AMQP 0-9-1 that are not left to the library."""

from __future__ import annotations

import struct

METHOD, HEADER, BODY = 1, 2, 3  # Kinds of frame.
FRAME = struct.Struct(">BHI")  # Kind, channel and size.
CONTENT_HEADER = struct.Struct(">BHIHHQ")  # FRAME, class, weight and the body's size.
TAG = struct.Struct(">QB")  # A delivery tag, and the flags that follow it.
COUNTS = struct.Struct(">II")  # A queue's ready messages and its consumers.
MULTIPLE, REQUEUE = 1, 2
END = b"\xce"
HEARTBEAT = FRAME.pack(8, 0, 0) + END

# The first four bytes of a method.
_method = struct.Struct(">HH").pack
BLOCKED, UNBLOCKED = _method(10, 60), _method(10, 61)
CHANNEL_CLOSE, CHANNEL_CLOSE_OK = _method(20, 40), _method(20, 41)
DECLARE, DECLARE_OK = _method(50, 10), _method(50, 11)
CANCEL, PUBLISH, RETURN, DELIVER = _method(60, 30), _method(60, 40), _method(60, 50), _method(60, 60)
GET, GET_OK, GET_EMPTY = _method(60, 70), _method(60, 71), _method(60, 72)
ACK, NACK = _method(60, 80), _method(60, 120)
