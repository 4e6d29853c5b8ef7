"""How long a checkpoint holds training up, in the background and when it is waited for."""

import tempfile
import time
from functools import partial
from pathlib import Path
from statistics import median
from unittest import mock

from benchmarks.materials import Materials, write_corpus
from benchmarks.measuring import Result, result
from rl.api import train
from rl.trainer.trainer import Trainer

EVERY = 4
SETTINGS = {"objective": "weighted", "staleness": 1, "ray": False, "valid_size": 1}
SETTINGS |= {"checkpoint_every": EVERY, "keep_checkpoints": 1}


def checkpoint(materials: Materials) -> Result:
    """Of two BART-base networks with AdamW's state. A lower ratio is better."""
    ours, waited = (median(_delays(materials, waits)) for waits in (False, True))
    return result("seconds", ours, waited)


def _delays(materials: Materials, waits: bool) -> list[float]:
    """For each checkpoint, the seconds from the end of its step to the start of the next."""
    delays, save = [], Trainer.save_checkpoint

    def timed(trainer: Trainer, step: int, wait: bool) -> None:
        started = time.perf_counter()
        save(trainer, step, wait or waits)
        delays.append(time.perf_counter() - started)

    with (
        tempfile.TemporaryDirectory() as name,
        mock.patch.object(Trainer, "save_checkpoint", timed),
    ):
        data = write_corpus(Path(name, "stories"), materials.stories)
        start = partial(train, data, Path(name, "run"), init=materials.model_folder, **SETTINGS)
        start(steps=EVERY * materials.runs + 1)
    return delays[:-1]  # The last one is always waited for.
