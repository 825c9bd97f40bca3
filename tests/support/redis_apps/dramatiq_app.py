import sys
import threading

import dramatiq
from charging import charge, connection
from dramatiq.brokers.redis import RedisBroker
from dramatiq.middleware import Retries

broker = RedisBroker(client=connection, middleware=[Retries()])
actor = dramatiq.actor(charge, broker=broker, queue_name="work", max_retries=1, min_backoff=1, max_backoff=1)
if sys.argv[1] == "enqueue":
    for number in range(int(sys.argv[2])):
        actor.send(number, "Zoë")
elif sys.argv[1] == "work":
    dramatiq.Worker(broker, worker_timeout=50, worker_threads=2).start()
    threading.Event().wait()
else:  # It has no retry of its own. This is what its users write.
    for redis_id in connection.zrange("dramatiq:work.XQ", 0, -1):
        broker.enqueue(dramatiq.Message.decode(connection.hget("dramatiq:work.XQ.msgs", redis_id)))
        connection.zrem("dramatiq:work.XQ", redis_id)
        connection.hdel("dramatiq:work.XQ.msgs", redis_id)
