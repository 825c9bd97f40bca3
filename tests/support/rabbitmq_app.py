"""One application on Remoulade, Dramatiq or Celery: `rabbitmq_app.py <framework> <url> <directory> [option=value]...`.

It sends six jobs to the queue `work` and works until it is killed. Each attempt adds a line to `attempts`. Odd jobs
fail while the file `outage` exists, and job 5 fails once more after that, so it succeeds only with its retries renewed.
With `role=producer` it only sends, and with `role=worker` it only works.
"""

import sys
import time
from pathlib import Path

FRAMEWORK, URL, HOME = sys.argv[1], sys.argv[2], Path(sys.argv[3])
OPTIONS = dict(argument.split("=", 1) for argument in sys.argv[4:])
NUMBERS = () if OPTIONS.get("role") == "worker" else range(6)
FAULTS = {1: ConnectionError("gateway 10.0.0.1 is down"), 3: KeyError("currency"), 5: TimeoutError("took 31 s")}


def attempt(number):
    fails = number % 2 and (HOME / "outage").exists()
    if number == 5 and not fails and not (HOME / "stumbled").exists():
        (HOME / "stumbled").touch()
        fails = True
    with open(HOME / "attempts", "a", encoding="utf-8") as log:
        print(number, "failed" if fails else "done", file=log)
    if fails:
        raise FAULTS[number] if "results" in OPTIONS else ConnectionError(f"gateway 10.0.0.{number} is down")


def run_remoulade():
    import remoulade
    from remoulade.brokers.rabbitmq import RabbitmqBroker

    broker = RabbitmqBroker(url=URL, max_priority=5)
    remoulade.set_broker(broker)
    retries = {"max_retries": 1, "min_backoff": 10, "max_backoff": 10}
    age = {"max_age": int(OPTIONS["max_age"])} if "max_age" in OPTIONS else {}
    actor = remoulade.actor(attempt, actor_name="charge", queue_name="work", priority=2, **retries, **age)
    broker.declare_actor(actor)
    for number in NUMBERS:
        actor.send(number)
    remoulade.Worker(broker, worker_threads=1, worker_timeout=100).start()
    time.sleep(3600)


def run_dramatiq():
    import dramatiq
    from dramatiq.brokers.rabbitmq import RabbitmqBroker

    broker = RabbitmqBroker(url=URL)
    dramatiq.set_broker(broker)
    actor = dramatiq.actor(
        attempt, actor_name="charge", queue_name="work", max_retries=1, min_backoff=10, max_backoff=10
    )
    for number in NUMBERS:
        actor.send(number)
    dramatiq.Worker(broker, worker_threads=1, worker_timeout=100).start()
    time.sleep(3600)


def run_celery():
    from celery import Celery
    from celery.exceptions import Reject
    from celery.signals import worker_ready
    from kombu import Exchange, Queue

    app = Celery(broker=URL, backend=OPTIONS.get("results"))
    arguments = {"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "work.dlq"}
    arguments["x-queue-type"] = OPTIONS.get("type", "classic")
    queue = Queue("work", Exchange("shop", "topic"), "order.*", queue_arguments=arguments)
    app.conf.update(task_queues=[queue], task_default_queue="work", worker_enable_remote_control=False)
    app.conf.update(broker_transport_options={"confirm_publish": True})
    # With results, a task that raises is stored as a failure and rejected. Else it has to reject itself.
    app.conf.task_acks_on_failure_or_timeout = False

    @app.task(name="charge", bind=True, acks_late=True, max_retries=1)
    def charge(task, number):
        try:
            attempt(number)
        except Exception as error:
            if task.request.retries >= task.max_retries and "results" not in OPTIONS:
                raise Reject(error, requeue=False) from error
            raise task.retry(exc=error, countdown=int(OPTIONS.get("countdown", 0))) from error

    with app.connection_for_write() as connection:
        queue(connection.default_channel).declare()
    for number in NUMBERS:
        expires = float(OPTIONS["expires"]) if "expires" in OPTIONS else None
        charge.apply_async([number], exchange="shop", routing_key="order.paid", expires=expires)
    if OPTIONS.get("role") == "producer":
        return
    # The worker sends its acknowledgements only when its loop wakes.
    worker_ready.connect(lambda sender, **dummy: sender.timer.call_repeatedly(0.05, lambda: None), weak=False)
    app.worker_main(["worker", "--pool=solo", "--without-gossip", "--without-mingle", "--without-heartbeat"])


if __name__ == "__main__":
    {"remoulade": run_remoulade, "dramatiq": run_dramatiq, "celery": run_celery}[FRAMEWORK]()
