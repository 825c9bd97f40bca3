"""Whether a standby has all that its primary had committed when the question was asked."""

from __future__ import annotations

import time

from .connection import Database

_POLL = 0.05
_REPLAY_SECONDS = 5.0
_LONGEST_SILENCE = 30.0  # An idle primary is asked for a sign of life after half of wal_receiver_timeout.

_STATE = """
SELECT pg_is_wal_replay_paused(), pg_last_wal_replay_lsn() - '0/0', receiver.pid, receiver.status,
    receiver.last_msg_receipt_time, receiver.latest_end_lsn - '0/0'
FROM (SELECT) always LEFT JOIN pg_stat_wal_receiver receiver ON true"""


def why_not_current(database: Database) -> str | None:
    """Outside a transaction. None for a primary, and for a standby that has proved to be current.

    A broken link looks like an idle one until it times out. So only a message that arrives from now on is proof.
    """
    with database.transaction():
        if not database.value("SELECT pg_is_in_recovery()"):
            return None
        asked, timeout = database.row(
            "SELECT clock_timestamp(), date_part('epoch', current_setting('wal_receiver_timeout')::interval)"
        )
    patience = min(timeout / 2 or _LONGEST_SILENCE, _LONGEST_SILENCE) + _REPLAY_SECONDS
    end, goal = time.monotonic() + patience, None
    while True:
        with database.transaction():
            paused, replayed, pid, status, heard, primary_end = database.row(_STATE)
        if paused:
            return "its replay is paused"
        if pid and status is None:
            return "this role may not read pg_stat_wal_receiver, which takes the role pg_read_all_stats"
        if status != "streaming":
            return "it is not streaming from a primary"
        if goal is None and heard and heard >= asked and primary_end is not None:
            end, goal = time.monotonic() + _REPLAY_SECONDS, primary_end
        if goal is not None and replayed >= goal:
            return None
        if time.monotonic() >= end:
            if goal is None:
                return f"it has not heard from its primary for {patience:g} s"
            return f"its replay is {goal - replayed} bytes behind its primary"
        time.sleep(_POLL)
