"""What more learners and actors cost in traffic and coordination: `python -m benchmarks.scaling`.

The workers are tiny and share this machine, so their steps' times say nothing about a cluster's.
Bytes and CPU seconds do not depend on how many cores there are.
"""

import json
import os
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

import psutil

from basics.terminal import run_command
from rl.api import train
from rl.runs.folder import Run
from rl.trainer.logger import read_lines

COUNTS, FIRST, LAST = (1, 2, 4, 8), 10, 40
SETTINGS = {"model": "tiny-causal", "objective": "grpo", "warmup": 0, "rewards": ["length"]}
SETTINGS |= {"samples": 2, "valid_size": 1, "checkpoint_every": 1000, "threads": 1}


def measure(workers: int) -> dict[str, float]:
    """With this many learners, as many actors, and two inputs for each."""
    with tempfile.TemporaryDirectory() as name, ThreadPoolExecutor() as pool:
        run, ended = Run(Path(name, "run")), threading.Event()
        watched = [pool.submit(_counters_after, run, step, ended) for step in (FIRST, LAST)]
        sizes = {"learners": workers, "actors": workers, "batch_size": 2 * workers}
        try:
            train(out=run.folder, steps=LAST + 2, **sizes, **SETTINGS)
        finally:
            ended.set()
        lines = read_lines(run.metrics)[FIRST:LAST]
        weights = (run.checkpoints.last().folder / "weights.safetensors").stat().st_size
    step, sent, driver = (b - a for a, b in zip(*(each.result() for each in watched), strict=True))
    return {
        "workers": workers,
        "weights_mb": round(weights / 1e6, 2),
        "loopback_mb": round(sent / step / 1e6, 2),
        "driver_cpu_ms": round(1000 * driver / step, 1),
        "leader_sending_ms": round(1000 * median(line["time/sending"] for line in lines), 1),
    }


def _counters_after(run: Run, step: int, ended: threading.Event) -> tuple[int, int, float]:
    """The step, the bytes sent on loopback, and the CPU time of this process, the driver."""
    while (done := len(read_lines(run.metrics))) < step and not ended.is_set():
        time.sleep(0.5)
    return done, psutil.net_io_counters(pernic=True)["lo"].bytes_sent, time.process_time()


def main() -> None:
    os.environ["RAY_OVERRIDE_RESOURCES"] = json.dumps({"CPU": max(COUNTS)})
    for workers in COUNTS:
        print(json.dumps(measure(workers)), flush=True)


if __name__ == "__main__":
    run_command(main)
