"""`make chaos`: SIGKILLs at random moments, with receiver faults, server crashes and full disks, under load.

The seed fixes every choice. Where in the code a kill lands also depends on the scheduler.
"""

import argparse
import math
import os
import sys
import tempfile
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.chaos.hookd import HookdTrial
from tests.chaos.job_tables import JobTablesTrial
from tests.chaos.journal import JournalTrial
from tests.chaos.ledger import LedgerTrial
from tests.chaos.pgmq import PgmqTrial
from tests.chaos.rabbitmq import RabbitmqTrial
from tests.chaos.rabbitmq_set_ups import ClusterTrial, SetUpTrial
from tests.chaos.recover import RecoverTrial
from tests.chaos.redis_jobs import RedisJobsTrial
from tests.chaos.safeguards import SAFEGUARDS, collection_without
from tests.chaos.webhooks import WebhookTrial

TRIALS = {
    "journal": JournalTrial,
    "ledger": LedgerTrial,
    "hookd": HookdTrial,
    "webhooks": WebhookTrial,
    "pgmq": PgmqTrial,
    "job_tables": JobTablesTrial,
    "rabbitmq": RabbitmqTrial,
    "set-ups": SetUpTrial,
    "cluster": ClusterTrial,
    "redis": RedisJobsTrial,
    "recover": RecoverTrial,
}
COLUMNS = ("items", "lost", "stranded", "repeated", "may_repeat")


def show_progress(trials, finished):
    started = time.monotonic()
    while not finished.wait(10):
        kills = ", ".join(f"{name} {trial.kills}" for name, trial in trials.items())
        print(f"[{time.monotonic() - started:4.0f} s] kills: {kills}", file=sys.stderr, flush=True)


def run_trial(trial, kills):
    try:
        return trial.run(kills)
    except Exception:
        traceback.print_exc()  # At once: the other trials may go on for a long time.
        raise


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--kills", type=int, default=1600, help="in all, shared among the trials")
    parser.add_argument("--only", choices=TRIALS, action="append")
    parser.add_argument("--without", choices=SAFEGUARDS, help="run a copy that lacks this safeguard, which must fail")
    arguments = parser.parse_args()
    names = arguments.only or ([SAFEGUARDS[arguments.without].trial] if arguments.without else list(TRIALS))
    if os.geteuid():
        print("Full disks are left out: only root can mount one.")

    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(len(names) + 1) as threads:
        collections = collection_without(arguments.without, Path(scratch, "collections"))
        trials = {name: TRIALS[name](Path(scratch, name), f"{arguments.seed} {name}", collections) for name in names}
        finished = threading.Event()
        threads.submit(show_progress, trials, finished)
        per_share = arguments.kills / sum(trial.share for trial in trials.values())
        try:
            results = list(threads.map(lambda one: run_trial(one, math.ceil(per_share * one.share)), trials.values()))
        finally:
            finished.set()

    print(f"{'':22}" + "".join(f"{column:>11}" for column in COLUMNS))
    verdicts = {name: verdict for result in results for name, verdict in result.items()}
    for name, verdict in verdicts.items():
        print(f"{name:22}" + "".join(f"{getattr(verdict, column):11}" for column in COLUMNS))
    for name, trial in trials.items():
        print(f"{name}: {trial.kills} kills, " + ", ".join(f"{n} {fault}" for fault, n in sorted(trial.faults.items())))
    kept = all(verdict.kept for verdict in verdicts.values())
    print(f"Seed {arguments.seed}: the promise was {'kept' if kept else 'BROKEN'}.")
    return 0 if kept else 1


if __name__ == "__main__":
    sys.exit(main())
