"""Run a module in a forked process that SIGKILLs itself just before a chosen system call.

Counting up from 1 until the module finishes therefore kills it at every step that it has.
"""

import importlib
import io
import json
import os
import signal
import sys
import traceback
import warnings

from ansible_collections.outage.recovery.plugins.module_utils._journal.storage import claim

STEPS = {os.rename, os.link, os.unlink, os.mkdir, os.write, os.pwrite, os.fsync, os.fchown, os.fchmod, os.ftruncate}


def die_at(step):
    """A function for `sys.setprofile`."""
    calls = iter(range(1, sys.maxsize))

    def watch(frame, event, function):
        if event == "c_call" and function in STEPS and next(calls) == step:
            os.kill(os.getpid(), signal.SIGKILL)

    return watch


def give_arguments(params):
    """For a module that runs next in this process. Every version of Ansible reads them from standard input."""
    arguments = json.dumps({"ANSIBLE_MODULE_ARGS": {**params, "_ansible_no_log": True}}, default=str)
    sys.argv, sys.stdin = sys.argv[:1], io.TextIOWrapper(io.BytesIO(arguments.encode()))


def run_forked(name, /, *, kill_at=None, **params):
    """The module's result, or None if it was killed."""
    module = importlib.import_module(f"ansible_collections.outage.recovery.plugins.modules.{name}")
    reading, writing = os.pipe()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)  # The child takes no lock of the test's threads.
        pid = os.fork()
    if pid == 0:
        sys.stdout = os.fdopen(writing, "w")
        try:
            claim._OPEN_GRACE = 0  # No writer races with these runs, and there are hundreds of them.
            give_arguments(params)
            sys.setprofile(die_at(kill_at) if kill_at else None)
            module.main()
        except SystemExit:
            sys.stdout.flush()
        finally:
            if sys.exc_info()[0]:
                traceback.print_exc()
            os._exit(0)
    os.close(writing)
    with os.fdopen(reading) as stream:
        output = stream.read()
    return None if os.WIFSIGNALED(os.waitpid(pid, 0)[1]) else {"failed": False, **json.loads(output)}
