"""Starts modules and hookd by forking a process that has imported them, so kills land in work and not in imports.

Reads one JSON request a line: `program`, `params`, and `kill_after` in seconds or null. Answers each with one
line: the module's result, or null if the kill came first.
"""

import importlib
import json
import os
import select
import signal
import sys
import traceback

from tests.support.crash import give_arguments

PACKAGE = "ansible_collections.outage.recovery"


def child(program, params, output):
    try:
        sys.stdout = os.fdopen(output, "w")
        if isinstance(params, list):
            sys.argv[1:] = params[:-1]
            os.dup2(os.open(params[-1], os.O_WRONLY | os.O_APPEND | os.O_CREAT), 2)
            print(json.dumps({"failed": True, "crash": f"hookd exited with {program.main()}"}), flush=True)
        else:
            give_arguments(params)
            program.main()
    except SystemExit:
        sys.stdout.flush()
    except BaseException:
        print(json.dumps({"failed": True, "crash": traceback.format_exc()}), flush=True)
    finally:
        os._exit(0)


def launch(program, params, kill_after):
    loaded = importlib.import_module(f"{PACKAGE}.{program}")
    reading, writing = os.pipe()
    pid = os.fork()
    if pid == 0:
        child(loaded, params, writing)
    os.close(writing)
    if not select.select([reading], [], [], kill_after)[0]:
        os.kill(pid, signal.SIGKILL)
    with os.fdopen(reading) as stream:
        output = stream.read()
    return None if os.WIFSIGNALED(os.waitpid(pid, 0)[1]) else json.loads(output)


if __name__ == "__main__":
    # The modules import them only when they connect.
    for library in ("amqp", "psycopg", "redis", f"{PACKAGE}.plugins.module_utils._redis_jobs.driver"):
        importlib.import_module(library)
    for request in sys.stdin:
        print(json.dumps(launch(**json.loads(request))), flush=True)
