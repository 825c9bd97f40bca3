"""One application on Remoulade, Dramatiq or Celery: `rabbitmq_app.py <framework> <url> <directory>`.

It sends six jobs to the queue `work` and works until it is killed. Each attempt adds a line to `attempts`. Odd jobs
fail while the file `outage` exists, and job 5 fails once more after that, so it succeeds only with its retries renewed.
"""

import sys
import time
from pathlib import Path

FRAMEWORK, URL, HOME = sys.argv[1], sys.argv[2], Path(sys.argv[3])


def attempt(number):
    fails = number % 2 and (HOME / "outage").exists()
    if number == 5 and not fails and not (HOME / "stumbled").exists():
        (HOME / "stumbled").touch()
        fails = True
    with open(HOME / "attempts", "a", encoding="utf-8") as log:
        print(number, "failed" if fails else "done", file=log)
    if fails:
        raise ConnectionError(f"gateway 10.0.0.{number} is down")


def run_remoulade():
    import remoulade
    from remoulade.brokers.rabbitmq import RabbitmqBroker

    broker = RabbitmqBroker(url=URL, max_priority=5)
    remoulade.set_broker(broker)
    actor = remoulade.actor(
        attempt, actor_name="charge", queue_name="work", priority=2, max_retries=1, min_backoff=10, max_backoff=10
    )
    broker.declare_actor(actor)
    for number in range(6):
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
    for number in range(6):
        actor.send(number)
    dramatiq.Worker(broker, worker_threads=1, worker_timeout=100).start()
    time.sleep(3600)


def run_celery():
    from celery import Celery
    from celery.exceptions import Reject
    from celery.signals import worker_ready
    from kombu import Queue

    app = Celery(broker=URL)
    dead_lettering = {"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "work.dlq"}
    queues = [Queue("work", queue_arguments=dead_lettering)]
    app.conf.update(task_queues=queues, task_default_queue="work", worker_enable_remote_control=False)

    @app.task(name="charge", bind=True, acks_late=True, max_retries=1)
    def charge(task, number):
        try:
            attempt(number)
        except ConnectionError as error:
            if task.request.retries >= task.max_retries:
                raise Reject(error, requeue=False) from error
            raise task.retry(countdown=0) from error

    for number in range(6):
        charge.delay(number)
    # The worker sends its acknowledgements only when its loop wakes.
    worker_ready.connect(lambda sender, **dummy: sender.timer.call_repeatedly(0.05, lambda: None), weak=False)
    app.worker_main(["worker", "--pool=solo", "--without-gossip", "--without-mingle", "--without-heartbeat"])


if __name__ == "__main__":
    {"remoulade": run_remoulade, "dramatiq": run_dramatiq, "celery": run_celery}[FRAMEWORK]()
