"""What the contract tests need of a store. To add one, write a `Rig` in `rigs/` and list it in `conftest.py`."""

from __future__ import annotations

import json
import threading
from abc import ABC, abstractmethod
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field

from ansible.module_utils.common.arg_spec import ArgumentSpecValidator

from ansible_collections.outage.recovery.plugins.module_utils._common.errors import RecoveryError
from ansible_collections.outage.recovery.plugins.module_utils._queues import operations

WORK = "work"


@dataclass(frozen=True)
class Job:
    number: int  # Tests tell jobs apart by it. A rig keeps it outside `data`, which a patch may replace.
    name: str = "charge"
    error: str = "Timeout after 30 s"
    data: dict = field(default_factory=lambda: {"tenant": "acme"})
    headers: dict = field(default_factory=dict)  # A store without headers ignores them.
    queue: str = WORK
    failed_ago: int = 0  # Seconds.


def jobs(*bounds, **fields):
    return [Job(number, **fields) for number in range(*bounds)]


class Refused(Exception):
    """The driver has refused an option that it lists as unsupported. That ends a test, which then passes."""


class Rig(ABC):
    """An empty store with the queues `work` and `other`, for one test."""

    modules: str | None = None  # The start of its modules' names.
    options: dict  # The driver's record of options for each of info, export, replay, flush and restore.
    flushes_live_jobs = True

    def __init__(self, request):
        self.cleanup = ExitStack()
        request.addfinalizer(self.cleanup.close)

    @abstractmethod
    def connect(self, options, seconds_left):
        """The driver."""

    @abstractmethod
    def settings(self, operation):
        """The options that every task of that operation gets, such as where the server is."""

    @abstractmethod
    def add_failed(self, jobs):
        """Store them as their framework does once it has given up on them. The oldest comes first."""

    @abstractmethod
    def add_live(self, jobs): ...

    @abstractmethod
    def live_jobs(self, queue=WORK):
        """The number and the `data` of each job that waits for a worker. This changes nothing."""

    @abstractmethod
    def failed(self, queue=WORK):
        """The sorted numbers of the failed jobs, with any repeats. This changes nothing."""

    @abstractmethod
    def work(self, succeeds):
        """Run the live jobs of `work` once, and return their numbers. Another thread may call this."""

    @abstractmethod
    def interrupt(self, step, operation, **options):
        """Run an operation, and cut it off at that step, counted from 1. False if it ended before that step.

        There is one step just before each write to the server, and one just after it.
        """

    def id_of(self, number):
        """For `message_ids`."""
        return f"job-{number}"

    def payload(self, data):
        """For `match` and `patch`: that data, at its place in a payload."""
        return {"kwargs": data}

    def path(self, key):
        """For `group_by`: the path of a key of `data`."""
        return f"kwargs.{key}"

    def described(self, line):
        """A line of an export, with `message_id`, `actor_name` and `error` at its top."""
        return line

    def groups(self, queue, field):
        """The number of failures for each value of that field, from a queue in the result of `info`."""
        return queue["groups"][field]

    @contextmanager
    def worker(self, succeeds=True):
        """Keeps working in the background. Yields the list of the numbers that it has run."""
        ran, stop = [], threading.Event()

        def keep_working():
            while not stop.wait(0.01):
                ran.extend(self.work(succeeds))

        with ThreadPoolExecutor(1) as pool:
            working = pool.submit(keep_working)
            try:
                yield ran
            finally:
                stop.set()
                working.result()

    def call(self, operation, options, check_mode):
        """What the module calls."""
        return getattr(operations, operation)(self.connect, options, check_mode)

    # The rest is for the tests, and the same for every store.

    def live(self, queue=WORK):
        return sorted(number for number, data in self.live_jobs(queue))

    def state(self, queue=WORK):
        return self.live(queue), self.failed(queue)

    def parameters(self, operation, **options):
        """On the queue `work`, unless `queues` says otherwise. None leaves an option out."""
        queues = {} if operation == "restore" else {"queues": [WORK]}
        given = {**queues, **self.settings(operation), **options}
        return {name: value for name, value in given.items() if value is not None}

    def record(self, operation, **options):
        kind = self.options[operation]
        checked = ArgumentSpecValidator(kind.spec()).validate(self.parameters(operation, **options))
        assert not checked.error_messages
        return kind.of(checked.validated_parameters)

    def run(self, operation, check=False, **options):
        """The result, as JSON would carry it. It has `msg` if the task failed."""
        try:
            result = self.call(operation, self.record(operation, **options), check)
        except RecoveryError as error:
            result = {"changed": False, **error.result, "msg": str(error)}
        spec = self.options[operation].spec()
        unsupported = [name for name in self.unsupported if options.get(name) not in (None, _default(spec, name))]
        if unsupported:
            assert any(f"{name} cannot be used here" in result.get("msg", "") for name in unsupported), result
            assert not result["changed"]
            raise Refused(*unsupported)
        return json.loads(json.dumps(result))

    def ok(self, operation, **options):
        result = self.run(operation, **options)
        assert "msg" not in result, result
        return result

    def fails(self, operation, **options):
        result = self.run(operation, **options)
        assert "msg" in result, result
        return result

    def follow_up(self, receipt):
        with operations.connected(self.connect, self.record("info")) as driver:
            return driver.follow_up(receipt)

    @property
    def unsupported(self):
        if "_unsupported" not in vars(self):
            with operations.connected(self.connect, self.record("info")) as driver:
                self._unsupported = dict(driver.unsupported)
        return self._unsupported


def _default(spec, name):
    return spec.get(name, {}).get("default")


def pick(result, *keys):
    return tuple(result[key] for key in keys)


def dramatiq_body(job, failed=False):
    """For a store that takes any framework's messages."""
    options = {"retries": 3, "traceback": job.error} if failed else {}
    call = {"actor_name": job.name, "args": [job.number], "kwargs": job.data, "options": options}
    return json.dumps({"queue_name": job.queue, **call, "message_id": f"job-{job.number}"}).encode()


def read_dramatiq_body(body):
    payload = json.loads(body)
    return payload["args"][0], payload["kwargs"]
