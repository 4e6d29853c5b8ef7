"""`python -m cluster.joining ADDRESS COUNT` waits until that many nodes have joined a new Ray."""

import sys
import time
from contextlib import suppress

import ray

from basics.errors import Failure
from basics.terminal import run_command
from cluster.capacity import nodes

PATIENCE_SECONDS = 300


def await_nodes(address: str, count: int) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not ray.is_initialized() or len(nodes()) < count:
        if time.monotonic() > deadline:
            raise Failure(f"{count} nodes have not joined {address} in {PATIENCE_SECONDS} s.")
        time.sleep(1)
        with suppress(ConnectionError):
            ray.init(address, ignore_reinit_error=True, logging_level="ERROR")


if __name__ == "__main__":
    run_command(lambda: await_nodes(sys.argv[1], int(sys.argv[2])))
