"""A worker on a PGMQ queue, in a thread."""

import threading
from contextlib import contextmanager


@contextmanager
def worker(queue, status):
    """Ends every job with this status. Yields the list of the message_ids that it has run."""
    ended, ran = threading.Event(), []

    def work():
        while not ended.wait(0.05):
            ran.extend(queue.work(status))

    thread = threading.Thread(target=work)
    thread.start()
    try:
        yield ran
    finally:
        ended.set()
        thread.join()
