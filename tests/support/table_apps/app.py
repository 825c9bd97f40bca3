"""An application on Oban or Procrastinate. `tests/support/job_tables.py` says what its commands do."""

import asyncio
import json
import logging
import sys
from datetime import datetime, timezone

import psycopg

FRAMEWORK, DSN, COMMANDS = sys.argv[1:]
connection = psycopg.connect(DSN, autocommit=True)


def perform(n):
    if connection.execute("SELECT FROM outage").rowcount:
        raise RuntimeError(f"Timeout after {n} s" if n % 3 else "Card declined")
    connection.execute("INSERT INTO ran VALUES (%s)", [n])


class Charge:
    async def process(self, job):
        perform(job.args["n"])


async def oban_app():
    import oban
    from oban.schema import install

    pool = await oban.Oban.create_pool(DSN)
    charge = oban.worker(queue="work", max_attempts=1)(Charge)
    client = oban.Oban(pool=pool)

    async def work(dummy):
        async with oban.Oban(pool=pool, queues={"work": 5}, stager={"interval": 0.05}):
            while connection.execute("SELECT FROM oban_jobs WHERE state IN ('available', 'executing')").rowcount:
                await asyncio.sleep(0.02)

    return pool.close, {
        "install": lambda dummy: install(pool),
        # Oban Pro, which cannot be installed here, is what writes such a key.
        "enqueue": lambda job: client.enqueue(
            charge.new({"n": job["n"]}, meta={"uniq_key": job["key"]} if "key" in job else {})
        ),
        "work": work,
        "retry": lambda ids: client.retry_many_jobs(list(map(int, ids))),
    }


async def procrastinate_app():
    import procrastinate

    app = procrastinate.App(connector=procrastinate.PsycopgConnector(conninfo=DSN))
    charge = app.task(name="charge", queue="work")(perform)
    await app.open_async()

    async def retry(ids):
        for one in ids:
            await app.job_manager.retry_job_by_id_async(int(one), datetime.now(timezone.utc))

    return app.close_async, {
        "install": lambda dummy: app.schema_manager.apply_schema_async(),
        "enqueue": lambda job: charge.configure(queueing_lock=job.get("key")).defer_async(n=job["n"]),
        "work": lambda dummy: app.run_worker_async(wait=False, listen_notify=False),
        "retry": retry,
    }


async def main():
    logging.disable(logging.CRITICAL)
    close, commands = await (oban_app() if FRAMEWORK == "oban" else procrastinate_app())
    for command, argument in json.loads(COMMANDS):
        await commands[command](argument)
    await close()


asyncio.run(main())
