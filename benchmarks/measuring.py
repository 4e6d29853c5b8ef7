"""Clocks, memory, and how much of the machine's arithmetic a piece of work uses."""

import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager, suppress
from multiprocessing import get_context
from statistics import median
from typing import Any
from unittest.mock import patch

import psutil
import torch

from cluster.connection import ALLOCATOR
from planners.models.types import Network
from planners.sequences import Output

Result = dict[str, Any]
Work = Callable[[], object]


def seconds(work: Work) -> float:
    wait = torch.cuda.synchronize if torch.cuda.is_available() else lambda: None
    wait()
    started = time.perf_counter()
    work()
    wait()
    return time.perf_counter() - started


def race(runs: int, *sides: Work) -> list[float]:
    """Each side's median seconds. They take turns, so that a busy moment falls on them all."""
    rounds = [[seconds(side) for side in sides] for _ in range(runs + 1)]
    return [median(times) for times in zip(*rounds[1:], strict=True)]


def result(unit: str, ours: float, peer: float, **details: float) -> Result:
    figures = {"ours": ours, "peer": peer, "ratio": ours / peer, **details}
    return {name: float(f"{value:.4g}") for name, value in figures.items()} | {"unit": unit}


def flops(network: Network, outputs: Sequence[Output]) -> int:
    """Of the linear layers, in one pass that reads each distinct source once and has no padding."""

    def weights(module: torch.nn.Module) -> int:
        return sum(
            each.weight.numel() for each in module.modules() if isinstance(each, torch.nn.Linear)
        )

    decoder = network.get_decoder()
    memory = sum(2 * weights(layer.encoder_attn.k_proj) for layer in decoder.layers)
    read = sum(map(len, {tuple(output.source) for output in outputs}))
    written = sum(len(output.tokens) for output in outputs)
    per_read, per_written = weights(network.get_encoder()) + memory, weights(decoder) - memory
    return 2 * (read * per_read + written * (per_written + weights(network.lm_head)))


@contextmanager
def peak_memory(own: bool = True) -> Iterator[Callable[[], float]]:
    """Yields a reader of the most gigabytes resident in this process and its children together.

    A page that several of them share counts once.
    """
    me, done, seen, highest = psutil.Process(), threading.Event(), [0], [0]

    def look() -> None:
        with suppress(psutil.Error):
            processes = [me] * own + me.children(recursive=True)
            # Dividing up the shared pages is slow, so it is done only at a new height.
            if (height := sum(each.memory_info().rss for each in processes)) > 1.01 * highest[0]:
                seen.append(sum(each.memory_full_info().pss for each in processes))
                highest[0] = height

    def watch() -> None:
        while not done.wait(0.25):
            look()

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield lambda: max(seen) / 1e9
    finally:
        look()
        done.set()
        watcher.join()


def in_own_process(
    work: Callable[..., Any], *given: Any, allocator: bool = False, **options: Any
) -> tuple[Any, float]:
    """What the work returns, and the most gigabytes that its processes held together.

    It runs as from a user's shell, or with the `allocator` settings of our Ray workers.
    """
    plain = {name: value for name, value in os.environ.items() if name not in ALLOCATOR}
    with (
        patch.dict(os.environ, plain | (ALLOCATOR if allocator else {}), clear=True),
        ProcessPoolExecutor(1, get_context("spawn")) as pool,
        peak_memory(own=False) as memory,
    ):
        return pool.submit(work, *given, **options).result(), memory()
