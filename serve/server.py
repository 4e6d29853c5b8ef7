"""Runs the application in the foreground for `analepsis serve`, and reloads it on SIGHUP."""

import ipaddress
import os
import queue
import re
import signal
import socket
import webbrowser
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from basics.errors import Failure, UserError, last_line
from basics.settings import validate
from basics.terminal import say, warn
from cluster.capacity import launchable, nodes
from cluster.connection import connect
from serve.settings import ServerSettings, find_served_models, key_digest

NAME = "analepsis"
GPU_SHARE = 0.16
"""Each deployment's share of a GPU, which leaves room for the replicas that replace all three."""


def run_server(args: dict[str, Any], host: str, port: int, log: Path, browse: bool) -> None:
    address, port = _free_address(host, port)
    settings = validate(
        ServerSettings, args | ({"allow_no_key": True} if address.is_loopback else {})
    )
    key_digest(settings)
    find_served_models(settings)
    shown = str(address) if address.version == 4 else f"[{address}]"
    url = f"http://{'localhost' if address.is_unspecified else shown}:{port}/"

    say(f"Loading the models. The log is {log}.")
    log.parent.mkdir(parents=True, exist_ok=True)
    with connect(log), _serve_instance(str(address), port):
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        _deploy(settings, log)
        signals, had_terminal = _signals(), os.isatty(0)
        say(f"Serving at {url} Ctrl-C stops; `kill -HUP {os.getpid()}` loads the models again.")
        if browse:
            webbrowser.open(url)
        # A terminal that closes sends SIGHUP too.
        while signals.get() == signal.SIGHUP and os.isatty(0) == had_terminal:
            _reload(settings, log)
        # A second Ctrl-C does not wait for open requests.
        signal.signal(signal.SIGINT, signal.default_int_handler)


@contextmanager
def _serve_instance(host: str, port: int) -> Iterator[None]:
    from ray import serve

    # A running Serve would ignore our address, which decides whether an API key is required.
    if serve.context._get_global_client(raise_if_no_controller_running=False):
        raise UserError(
            "Ray Serve already runs on this cluster. Add the models to it with a Serve config "
            "file, or unset RAY_ADDRESS."
        )
    serve.start(http_options={"host": host, "port": port})
    try:
        yield
    finally:
        serve.delete(NAME)  # Waits for open requests, which need the proxy.
        serve.shutdown()


def _deploy(settings: ServerSettings, log: Path) -> None:
    from ray import serve

    from serve.application import application

    has_gpu = settings.device != "cpu" and any(node.gpus for node in nodes() + launchable())
    try:
        serve.run(application(settings, GPU_SHARE * has_gpu), name=NAME)
    except RuntimeError as error:
        # The error only names the deployment. Its status has the replica's traceback.
        deployments = serve.status().applications[NAME].deployments.values()
        if told := re.findall(r"UserError: (.*)", "\n".join(each.message for each in deployments)):
            raise UserError(told[-1]) from error
        cause = last_line(error)
        raise Failure(f"A model did not load: {cause} The details are in {log}.") from error


def _reload(settings: ServerSettings, log: Path) -> None:
    say("Loading the models again. The old ones serve until then.")
    try:
        folders = [each.place for each in find_served_models(settings)]
        _deploy(settings, log)
        say(f"Now serving {', '.join(folders)}.")
    except (UserError, Failure) as error:
        warn(f"The models were not replaced. {error}")


def _signals() -> "queue.SimpleQueue[int]":
    received: queue.SimpleQueue[int] = queue.SimpleQueue()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda number, _: received.put(number))
    return received


def _free_address(
    host: str, port: int
) -> tuple[ipaddress.IPv4Address | ipaddress.IPv6Address, int]:
    """Check that the address is free. Serve would only log a taken port and keep retrying."""
    try:
        address = ipaddress.ip_address("127.0.0.1" if host == "localhost" else host)
    except ValueError:
        raise UserError(f"--host takes an IP address, such as 0.0.0.0, not {host!r}.") from None
    try:
        with socket.socket(socket.AF_INET if address.version == 4 else socket.AF_INET6) as probe:
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            probe.bind((str(address), port))
            return address, probe.getsockname()[1]
    except OSError as error:
        problem = f"Cannot listen on {host}, port {port}: {error.strerror}."
        raise UserError(f"{problem} Choose another --host or --port.") from error
