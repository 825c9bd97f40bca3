"""Wait for a condition instead of sleeping for a guessed time."""

import socket
import time


def wait_for(condition, timeout=60):
    """Poll until `condition()` is true, and return its value."""
    end = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < end, f"still not true after {timeout} s: {condition}"
        time.sleep(0.02)
    return value


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]
