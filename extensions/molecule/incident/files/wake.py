"""A ledger's owner, as the format describes it: it holds the lock for as long as it runs, and sends queued ids."""

import fcntl
import json
import time
import urllib.request
from pathlib import Path

STATE = Path("/var/lib/wake/state")


def save(records):
    draft = STATE.with_name(".state.writing")
    rows = (f"{key}|{'%7C'.join(fields)}\n" for key, fields in sorted(records.items()))
    draft.write_text("".join(rows), encoding="utf-8")
    draft.rename(STATE)


def serve():
    rows = (line.split("|") for line in STATE.read_text(encoding="utf-8").splitlines())
    records = {key: value.replace("dispatching", "uncertain").split("%7C") for key, value in rows}
    save(records)
    if any(fields[0] == "uncertain" for fields in records.values()):
        return
    for key, (state, stamp, *dummy) in sorted(records.items()):
        if state == "queued":
            save({**records, key: ["dispatching", stamp, "attempt=1"]})
            body = json.dumps({"id": key.removeprefix("serve:")}).encode()
            urllib.request.urlopen("http://controller:8087/note", body).close()
            records[key] = ["delivered", stamp, "rc=0", "redelivered=0"]
            save(records)


if __name__ == "__main__":
    with open(f"{STATE}.lock", "a", encoding="utf-8") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        serve()
        time.sleep(86400)
