"""`systemctl show|start|stop` for the one service `wake`, which holds a lock. `fleet.Service` installs a copy."""

import fcntl
import os
import signal
import subprocess
import sys
from pathlib import Path

HOME = Path(sys.argv[0]).parent
PID = HOME / "pid"


def main(verb, service):
    if verb == "show":
        print(f"LoadState={'loaded' if service == 'wake' else 'not-found'}")
        print(f"ActiveState={'active' if PID.exists() else 'inactive'}")
        return
    with open(HOME / "log", "a", encoding="utf-8") as log, open(HOME / "lock", "a", encoding="utf-8") as lock:
        print(verb, file=log)
        if verb == "stop" and PID.exists():
            os.kill(int(PID.read_text(encoding="utf-8")), signal.SIGKILL)
            PID.unlink()
            fcntl.flock(lock, fcntl.LOCK_EX)
        elif verb == "start" and not PID.exists():
            fcntl.flock(lock, fcntl.LOCK_EX)
            quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
            holder = subprocess.Popen(["sleep", "600"], stdin=lock, start_new_session=True, **quiet)
            PID.write_text(str(holder.pid), encoding="utf-8")


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[-1])
