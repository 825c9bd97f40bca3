"""A headless Chromium, driven over the DevTools protocol on a pair of pipes."""

import base64
import json
import os
import shutil
import subprocess
from contextlib import contextmanager
from itertools import count

_FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --remote-debugging-pipe"
)
_KEYS = {"/": (191, "/"), "Enter": (13, "\r"), "Tab": (9, ""), "ArrowDown": (40, "")}


class Browser:
    def __init__(self, process):
        self._process = process
        self._ids = count(1)
        self._unread = b""
        self._events = []
        self._session = None
        target = self._call("Target.createTarget", url="about:blank")["targetId"]
        self._session = self._call("Target.attachToTarget", targetId=target, flatten=True)["sessionId"]
        for domain in ("Page", "Network", "Log"):
            self._call(f"{domain}.enable")

    def open(self, path, width, scheme="light", scripts=True):
        self._call("Emulation.setScriptExecutionDisabled", value=not scripts)
        self._call("Emulation.setFocusEmulationEnabled", enabled=True)
        self._call("Emulation.setDeviceMetricsOverride", width=width, height=800, deviceScaleFactor=1, mobile=False)
        self._call("Emulation.setEmulatedMedia", features=[{"name": "prefers-color-scheme", "value": scheme}])
        self._events.clear()
        self._call("Page.navigate", url=path.as_uri())
        while not self._seen("Page.loadEventFired"):
            self._events.append(self._read())

    @property
    def requests(self):
        """Chromium draws the icon of a date field from a `data:` URL of its own."""
        urls = [event["request"]["url"] for event in self._seen("Network.requestWillBeSent")]
        return [url for url in urls if not url.startswith("data:")]

    @property
    def complaints(self):
        """What the console shows, such as whatever the page's content security policy has blocked."""
        return [event["entry"]["text"] for event in self._seen("Log.entryAdded")]

    def value(self, expression):
        answer = self._call("Runtime.evaluate", expression=expression, returnByValue=True, awaitPromise=True)
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    def boxes(self, selector):
        return self.value(
            f"[...document.querySelectorAll({json.dumps(selector)})].map(one => one.getBoundingClientRect().toJSON())"
        )

    def click(self, selector):
        self.value(f"document.querySelector({json.dumps(selector)}).scrollIntoView()")
        box = self.boxes(selector)[0]
        for kind in ("mousePressed", "mouseReleased"):
            self._call(
                "Input.dispatchMouseEvent", type=kind, x=box["x"] + 5, y=box["y"] + 5, button="left", clickCount=1
            )

    def type(self, text):
        self._call("Input.insertText", text=text)

    def press(self, key):
        code, text = _KEYS[key]
        self._call("Input.dispatchKeyEvent", type="keyDown", key=key, windowsVirtualKeyCode=code, text=text)
        self._call("Input.dispatchKeyEvent", type="keyUp", key=key, windowsVirtualKeyCode=code)

    def paste(self):
        self._call("Input.dispatchKeyEvent", type="keyDown", commands=["paste"])

    def screenshot(self, height, top=0):
        clip = {"x": 0, "y": top, "width": self.value("innerWidth"), "height": height, "scale": 1}
        return base64.b64decode(self._call("Page.captureScreenshot", clip=clip, captureBeyondViewport=True)["data"])

    def _seen(self, method):
        return [event["params"] for event in self._events if event.get("method") == method]

    def _call(self, method, /, **params):
        request = {"id": next(self._ids), "method": method, "params": params}
        request.update({"sessionId": self._session} if self._session else {})
        self._process.stdin.write(json.dumps(request).encode() + b"\0")
        self._process.stdin.flush()
        while (message := self._read()).get("id") != request["id"]:
            self._events.append(message)
        assert "error" not in message, message
        return message["result"]

    def _read(self):
        while b"\0" not in self._unread:
            chunk = self._process.stdout.read1()
            assert chunk, "Chromium has ended."
            self._unread += chunk
        message, dummy, self._unread = self._unread.partition(b"\0")
        return json.loads(message)


@contextmanager
def chromium(profile):
    program = shutil.which("chromium")
    assert program, "chromium is not on the PATH. scripts/install-system-packages installs it."
    flags = [*_FLAGS.split(), f"--user-data-dir={profile}", *(["--no-sandbox"] if os.geteuid() == 0 else [])]
    # It reads from descriptor 3 and writes to 4, and ends when they are closed.
    command = ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1', "sh", program, *flags]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        try:
            yield Browser(process)
        finally:
            process.terminate()
