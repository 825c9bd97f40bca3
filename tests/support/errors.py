"""Errors with stack traces, and their causes."""

import json
from pathlib import Path

FAULTS = json.loads((Path(__file__).parents[1] / "samples/stack_traces/faults.json").read_text("utf-8"))["faults"]
RAISED = {error: fault["cause"] for fault in FAULTS for error in fault["errors"]}
PYTHON = 'Traceback (most recent call last):\n  File "/srv/app/a.py", line 1, in run\n    x()\nKeyError: 7\n'

# Shapes that the programs of the sample do not print.
WRITTEN = {
    "S3Error: no key 10.0.0.1:9000/a1": "S3Error: no key <n>",
    "No  customer cus_NffrFeUfNV\tfor a.b+c@example.org.": "No customer <n> for <n>.",
    "job 123e4567-e89b-12d3-a456-426614174000 of deadbeefcafe failed": "job <n> of <n> failed",
    "HTTP503Exception: 1,024.5 ms": "HTTP503Exception: <n> ms",
    "first line\nsecond line 2": "first line second line <n>",
    "syntax error\n  at line 3": "syntax error at line <n>",
    "long " * 300: ("long " * 40).strip(),
    PYTHON: "KeyError: <n> (at a.py:run)",
    "Task failed\n" + PYTHON: "KeyError: <n> (at a.py:run)",
    PYTHON.replace("\n", "\r\n").replace("/srv/app/", "C:\\app\\"): "KeyError: <n> (at a.py:run)",
    PYTHON.replace("/srv/app/", "/venv/lib/python3.12/site-packages/shop/"): "KeyError: <n> (at a.py:run)",
    'Traceback (cut off):\n  File "a.py", line 1': 'Traceback (cut off): File "a.py", line <n>',
    "Aws::S3::Errors::NoSuchKey: no key 7\n/app/jobs/fetch.rb:3:in 'Fetch#perform'": (
        "Aws::S3::Errors::NoSuchKey: no key <n> (at fetch.rb:Fetch#perform)"
    ),
    "Error: connect ECONNREFUSED 10.0.0.7:5432\n    at TCPConnectWrap.afterConnect (node:net:1555:16)": (
        "Error: connect ECONNREFUSED <n>"
    ),
    "Error: no 7\n    at async file:///app/worker.mjs:9:3": "Error: no <n> (at worker.mjs)",
    'Exception in thread "pool-1" x.Full: é 7\n\tat com.acme.A$$SpringCGLIB$$0.go(<generated>)\n'
    "\tat app//com.acme.A.go(A.java:3)": "x.Full: é <n> (at com.acme.A.go)",
    "System.Exception: a ---> X.Late: 7\r\n   at Acme.A.<Go>d__3.MoveNext() in C:\\src\\A.cs:line 9\r\n": (
        "X.Late: <n> (at Acme.A.Go)"
    ),
    "App\\Late: 7\n#0 /app/vendor/a/B.php(3): B->c()\n#1 /app/src/Pay.php(12): Api->send('x')\n#2 {main}": (
        "App\\Late: <n> (at Pay.php:Api->send)"
    ),
}
# A pattern that starts again at each character would take hours over these.
HUGE = [
    start + piece * (300_000 // len(piece))
    for start in ("x\n", PYTHON, "E: x\n\tat a.B.c(B.java:1)\n", "x\n  at ", 'x\n  File "')
    for piece in ("a", " ", "\n", "a/", ":1", " ---> ", "\n\tat java.a.B.c(B.java:1)", '\n  File "<a>", line 1')
]
