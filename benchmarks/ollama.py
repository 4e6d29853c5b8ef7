"""An Ollama of our own, on loopback."""

import os
import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import httpx2

from basics.errors import UserError


@contextmanager
def serving(
    folder: Path, name: str, settings: Mapping[str, str], *options: str
) -> Iterator[httpx2.Client]:
    """It has the folder's Modelfile under this name. The `options` are for `ollama create`."""
    if not shutil.which("ollama"):
        raise UserError("This needs Ollama on the path.")
    with socket.create_server(("127.0.0.1", 0)) as free:
        host = f"127.0.0.1:{free.getsockname()[1]}"
    with (
        tempfile.TemporaryDirectory() as home,
        httpx2.Client(base_url=f"http://{host}", timeout=None, trust_env=False) as client,
    ):
        own = {"HOME": home, "OLLAMA_MODELS": home, "OLLAMA_HOST": host, "OLLAMA_NO_CLOUD": "1"}
        quiet: dict[str, Any] = dict.fromkeys(("stdout", "stderr"), subprocess.DEVNULL)
        quiet["env"] = {**os.environ, **own, **settings}
        with subprocess.Popen(["ollama", "serve"], **quiet) as server:
            try:
                while server.poll() is None and not _answers(client):
                    time.sleep(0.2)
                subprocess.run(
                    ["ollama", "create", name, *options], cwd=folder, check=True, **quiet
                )
                yield client
            finally:
                server.terminate()


def _answers(client: httpx2.Client) -> bool:
    with suppress(httpx2.TransportError):
        return client.get("/").is_success
    return False
