import os
import sys

import charging
from celery import Celery

app = Celery(broker=os.environ["REDIS_URL"])
app.task(name="charge")(charging.charge)
if sys.argv[1] == "enqueue":
    for number in range(int(sys.argv[2])):
        app.send_task("charge", (number, ""), queue=sys.argv[3] if sys.argv[3:] else "work", priority=number % 4 * 3)
elif sys.argv[1] == "retry":  # As Task.retry() sends them.
    for number in range(int(sys.argv[2])):
        app.send_task("charge", (number, ""), queue="work", countdown=5)
elif sys.argv[2:] == ["monitor"]:  # What Flower does: it asks the workers about themselves, and listens to events.
    app.control.inspect(timeout=0.1).stats()
    with app.connection() as connection:
        app.events.Receiver(connection, handlers={}).capture(wakeup=False)
else:
    app.worker_main(["worker", "--queues=work", "--concurrency=1", "--prefetch-multiplier=2", "--without-mingle"])
