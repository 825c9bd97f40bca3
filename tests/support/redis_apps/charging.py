"""The job of the applications in Python."""

import os
import threading

import redis

connection = redis.Redis.from_url(os.environ["REDIS_URL"])


def charge(number, name):
    if connection.exists("test:slow"):
        threading.Event().wait()
    if connection.exists("test:broken"):
        raise RuntimeError(f"No such user {number}" if number % 2 else f"Timeout after {number} s")
    connection.rpush("test:ran", number)
