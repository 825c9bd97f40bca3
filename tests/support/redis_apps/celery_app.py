import os
import sys

from celery import Celery

app = Celery(broker=os.environ["REDIS_URL"])
if sys.argv[1] == "enqueue":
    for number in range(int(sys.argv[2])):
        app.send_task("charge", (number,), queue="work", priority=number * 3)
else:  # As a worker that is killed with a message that it has fetched ahead.
    print(app.connection().channel().basic_get("work").headers["id"], flush=True)
    os._exit(0)
