import sys

from charging import charge, connection
from rq import Queue, SimpleWorker

queue = Queue("work", connection=connection)
if sys.argv[1] == "enqueue":
    for number in range(int(sys.argv[2])):
        queue.enqueue(charge, number, "Zoë" + "." * 100 + "beyond the description", ttl=3600 if number == 1 else None)
elif sys.argv[1] == "depend":
    print(queue.enqueue(charge, 100, "", depends_on=queue.job_ids[:1]).id)
elif sys.argv[1] == "cancel":
    queue.fetch_job(sys.argv[2]).cancel()
elif sys.argv[1] == "work":
    SimpleWorker([queue], connection=connection).work()
else:  # What `rq requeue --all` does.
    for job_id in queue.failed_job_registry.get_job_ids():
        queue.failed_job_registry.requeue(job_id)
