"""A small Remoulade application on PGMQ. It runs under its own Python; `remoulade_rig` starts it.

    remoulade_app.py DSN work
    remoulade_app.py DSN send FATE=COUNT ...

Each execution adds a row to `executions`. A job fails while the table `outage` has a row, as its fate says.
"""

import logging
import signal
import sys

import psycopg
import remoulade
from remoulade.brokers.postgres import PostgresBroker
from remoulade.middleware import CurrentMessage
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


FATES = {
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
    remoulade.set_broker(broker)
    remoulade.declare_actors([charge, escalate, patient, perishable])
    if sys.argv[2] == "send":
        for fate, count in (argument.split("=") for argument in sys.argv[3:]):
            actor, failures = FATES[fate]
            for number in range(1, int(count) + 1):
                actor.send(f"{fate}-{number}", failures)
        broker.close()
    else:
        remoulade.Worker(broker, worker_threads=2, worker_timeout=100).start()
        signal.pause()


if __name__ == "__main__":
    main()
