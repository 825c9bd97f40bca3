import os
import sys

from celery import Celery

app = Celery(broker=os.environ["REDIS_URL"])
for number in range(int(sys.argv[2])):
    app.send_task("charge", (number,), queue="work", priority=number * 3)
