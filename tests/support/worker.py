"""A worker on a PGMQ queue, in a thread."""

import threading
from contextlib import contextmanager


@contextmanager
def worker(queue, status):
    ended = threading.Event()

    def work():
        while not ended.wait(0.05):
            queue.work(status)

    thread = threading.Thread(target=work)
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join()
