"""Drives headless Chromium through its DevTools pipe."""

import contextlib
import json
import os
import subprocess
import tempfile
import threading

from harness import TIMEOUT, started

FLAGS = """--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking
--disable-component-update --disable-sync --remote-debugging-pipe --window-size=1200,500""".split()


class Page:
    def __init__(self, process, url):
        self.process = process
        self.events = []
        self.session = {}
        target = self.send("Target.createTarget", url="about:blank")
        self.session = self.send("Target.attachToTarget", flatten=True, **target)
        for domain in ("Page", "Runtime", "Network"):
            self.send(f"{domain}.enable")
        self.send("Page.navigate", url=url)
        while self.evaluate("location.protocol + document.readyState") != "file:complete":
            pass

    def send(self, method, **params):
        request = {"id": 1, "method": method, "params": params, **self.session}
        self.process.stdin.write(json.dumps(request) + "\0")
        self.process.stdin.flush()
        while "id" not in (message := self._receive()):
            self.events.append(message)
        assert "result" in message, message
        return message["result"]

    def _receive(self):
        text = ""
        while (letter := self.process.stdout.read(1)) != "\0":
            assert letter, "Chromium ended"
            text += letter
        return json.loads(text)

    def events_of(self, method):
        return [event["params"] for event in self.events if event["method"] == method]

    def evaluate(self, script):
        answer = self.send("Runtime.evaluate", expression=script, returnByValue=True)
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    def hover(self, element):
        """`element` is a script that finds one. Gives the place of its middle."""
        box = self.evaluate(f"({element}).getBoundingClientRect().toJSON()")
        place = {"x": box["x"] + box["width"] / 2, "y": box["y"] + box["height"] / 2}
        self.send("Input.dispatchMouseEvent", type="mouseMoved", **place)
        return place

    def click(self, element):
        place = self.hover(element)
        for kind in ("mousePressed", "mouseReleased"):
            self.send("Input.dispatchMouseEvent", type=kind, button="left", clickCount=1, **place)


@contextlib.contextmanager
def browsing(path):
    sandbox = ["--no-sandbox"] if os.geteuid() == 0 else []
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        # Chromium reads commands from descriptor 3 and answers on 4.
        shell = ["sh", "-c", 'exec chromium "$@" 3<&0 4>&1 </dev/null >&2', "sh"]
        options = [*FLAGS, *sandbox, f"--user-data-dir={profile}"]
        with started(*shell, *options, stderr=subprocess.DEVNULL) as process:
            watchdog = threading.Timer(TIMEOUT, process.kill)
            watchdog.start()
            try:
                yield Page(process, path.as_uri())
                process.stdin.close()
                process.wait()
            finally:
                watchdog.cancel()
