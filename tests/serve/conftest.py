import json
import os
import re
import signal
import subprocess
import sys
import time
import urllib.error
import urllib.request
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil
import pytest

from tests.endpoint import running
from tests.serve.novelist import Novelist
from tests.serve.playground import WIDTH, playground

LOOPBACK = urllib.request.build_opener(urllib.request.ProxyHandler({}))


@dataclass
class Reply:
    status: int
    headers: dict
    text: str

    @property
    def json(self):
        return json.loads(self.text)

    @property
    def events(self):
        found = re.findall(r"event: (\w+)\ndata: (.*)\n\n", self.text)
        return [(name, json.loads(data)) for name, data in found]

    def refused(self, status, field=None, words=""):
        error = self.json["error"]
        is_shaped = list(self.json) == ["error"] and list(error) == ["message", "field"]
        is_told = words in error["message"] and error["field"] == field and len(self.text) < 700
        return self.status == status and is_shaped and is_told


@dataclass
class Server:
    process: psutil.Popen
    output: Path
    url: str = ""

    def open(self, path, body=None, headers=None, method=None, timeout=180):
        data = json.dumps(body).encode() if isinstance(body, dict | list) else body
        headers = {"Content-Type": "application/json"} | (headers or {})
        request = urllib.request.Request(self.url + path, data, headers, method=method)
        try:
            return LOOPBACK.open(request, timeout=timeout)
        except urllib.error.HTTPError as error:
            return error

    def call(self, *arguments, **options):
        with self.open(*arguments, **options) as response:
            return Reply(response.status, response.headers, response.read().decode())

    def metric(self, name):
        return float(re.search(rf"^{re.escape(name)} (.*)", self.call("metrics").text, re.M)[1])

    def said(self, pattern):
        def match():
            assert self.process.poll() is None, self.output.read_text()
            return re.search(pattern, self.output.read_text())

        return self.until(match)

    def replicas(self, deployment):
        family = self.process.children(recursive=True)
        return [
            p for p in family if f"ServeReplica:analepsis:{deployment}" in " ".join(p.cmdline())
        ]

    @staticmethod
    def until(condition, seconds=300):
        deadline = time.monotonic() + seconds
        while not (result := condition()):
            assert time.monotonic() < deadline
            time.sleep(0.2)
        return result


@pytest.fixture(scope="session")
def serving(tmp_path_factory):
    """`analepsis serve` as users run it. Ctrl-C must end it cleanly, with all its processes."""

    @contextmanager
    def start(*arguments, **environment):
        folder = tmp_path_factory.mktemp("server")
        command = [
            sys.executable,
            "-m",
            "analepsis",
            "serve",
            "--port",
            "0",
            "--log",
            folder / "log",
        ]
        with (folder / "output").open("w") as output:
            process = psutil.Popen(
                [*command, *map(str, arguments)],
                stdin=subprocess.DEVNULL, stderr=output, env=os.environ | environment,
            )  # fmt: skip
        server, family = Server(process, folder / "output"), []
        try:
            server.url = server.said(r"Serving at (\S+)")[1]
            yield server
            family = process.children(recursive=True)
            process.send_signal(signal.SIGINT)
            assert process.wait(120) == 0 and "Traceback" not in server.output.read_text()
            assert not [p for p in family if p.is_running() and p.status() != psutil.STATUS_ZOMBIE]
        finally:
            with suppress(psutil.Error):
                family += [process, *process.children(recursive=True)]
            for member in family:
                with suppress(psutil.Error):
                    member.kill()

    return start


@pytest.fixture(scope="package")
def novelist():
    with running(Novelist()) as endpoint:
        yield endpoint


@pytest.fixture(scope="package")
def server(serving, novelist, chat_folder, trained_run, graph_run):
    models = "novelist", f"local={chat_folder}", f"tiny={trained_run}", graph_run / "model"
    options = "--cors", "http://app.test/", "--allow-host", "*.proxy.test"
    with serving(*models, "--endpoint", novelist.url, *options, no_proxy="*") as server:
        yield server


@pytest.fixture
def writer(browser, server, request):
    with playground(browser, server.url, getattr(request, "param", WIDTH)) as writer:
        yield writer
