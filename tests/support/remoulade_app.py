"""A small Remoulade application on PGMQ. It runs under its own Python; `remoulade_rig` starts it.

    remoulade_app.py DSN work
    remoulade_app.py DSN send FATE=COUNT ...

Each execution adds a row to `executions`. A job fails while the table `outage` has a row, as its fate says.
The middleware that records errors is the very text of docs/remoulade.md.
"""

import logging
import re
import signal
import sys
from pathlib import Path

import psycopg
import remoulade
from remoulade.brokers.postgres import PostgresBroker
from remoulade.cancel import Cancel
from remoulade.cancel.backends import StubBackend as Cancellations
from remoulade.middleware import CurrentMessage
from remoulade.results import Results
from remoulade.results.backends import StubBackend as StoredResults
from remoulade.state import MessageState
from remoulade.state.backends.postgres import PostgresBackend

DSN = sys.argv[1]
QUICK = {"queue_name": "billing", "max_retries": 2, "min_backoff": 10, "max_backoff": 20}
AN_HOUR = 3_600_000


def execute(name, failures):
    """Fail the first `failures` attempts, during an outage."""
    retries = CurrentMessage.get_current_message().options.get("retries", 0)
    with psycopg.connect(DSN, autocommit=True) as connection:
        connection.execute("INSERT INTO executions (job) VALUES (%s)", [name])
        if retries < failures and connection.execute("SELECT FROM outage").rowcount:
            raise ConnectionError("the payment provider is down")


@remoulade.actor(**QUICK)
def charge(name, failures):
    execute(name, failures)


@remoulade.actor(**QUICK, escalation_queue_mapping={"billing": "urgent"}, alternative_queues=["urgent"])
def escalate(name, failures):
    execute(name, failures)


@remoulade.actor(**{**QUICK, "min_backoff": AN_HOUR, "max_backoff": 2 * AN_HOUR})
def patient(name, failures):
    execute(name, failures)


@remoulade.actor(**QUICK, max_age=AN_HOUR)
def perishable(name, failures):
    execute(name, failures)


@remoulade.actor(**QUICK, pipe_on_error=True)
def forgiving(name, failures):
    execute(name, failures)


@remoulade.actor(**QUICK, store_results=True)
def member(name, failures):
    execute(name, failures)


@remoulade.actor(**QUICK)
def next_step(name, result):
    execute(name, 0)


@remoulade.actor(**QUICK)
def undeployed(name, failures):
    """Only the sender declares it."""


def then(first, name, **options):
    return remoulade.pipeline([first, next_step.message(f"after-{name}")], **options)


COMPOSED = {
    "pipes-on-error": lambda name: then(charge.message_with_options(args=(name, 99), pipe_on_error=True), name),
    "actor-pipes-on-error": lambda name: then(forgiving.message(name, 99), name),
    "cancels-on-error": lambda name: then(charge.message(name, 99), name, cancel_on_error=True),
    "fails-in-pipeline": lambda name: then(charge.message(name, 99), name),
    "fails-in-group": lambda name: then(remoulade.group([member.message(name, 99)]), name),
}
FATES = {
    "unknown-actor": (undeployed, 0),
    "succeeds": (charge, 0),
    "succeeds-on-retry": (charge, 1),
    "fails": (charge, 99),
    "keeps-retrying": (patient, 99),
    "escalates-and-succeeds": (escalate, 1),
    "escalates-and-fails": (escalate, 99),
    "fails-and-expires": (perishable, 99),
}


def main():
    logging.disable(logging.ERROR)
    broker = PostgresBroker(url=DSN)
    broker.add_middleware(MessageState(PostgresBackend(broker)))
    broker.add_middleware(Cancel(backend=Cancellations()))
    broker.add_middleware(Results(backend=StoredResults()))
    manual = (Path(__file__).resolve().parents[2] / "docs/remoulade.md").read_text(encoding="utf-8")
    exec(re.search(r"```python\n(.*?)```", manual, re.DOTALL)[1], {"broker": broker})
    remoulade.set_broker(broker)
    remoulade.declare_actors([charge, escalate, patient, perishable, forgiving, member, next_step])
    if sys.argv[2] == "send":
        remoulade.declare_actors([undeployed])
        for fate, count in (argument.split("=") for argument in sys.argv[3:]):
            for name in (f"{fate}-{number}" for number in range(1, int(count) + 1)):
                if fate in COMPOSED:
                    COMPOSED[fate](name).run()
                else:
                    actor, failures = FATES[fate]
                    actor.send(name, failures)
        broker.close()
    else:
        remoulade.Worker(broker, worker_threads=2, worker_timeout=100).start()
        signal.pause()


if __name__ == "__main__":
    main()
