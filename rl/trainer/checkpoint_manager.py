"""The run folder as the learners use it, from whichever node they are on."""

import errno
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from safetensors import SafetensorError

from basics.errors import Failure
from cluster.home import Home
from rl.config import Config
from rl.runs.folder import Run


@dataclass(frozen=True)
class Keeper:
    """Only the leading learner writes."""

    run: Run
    home: Home

    def record(self, step: int, metrics: dict[str, float], samples: list[dict[str, Any]]) -> bool:
        """Journal a step. True once the run has been asked to stop."""
        with _told_plainly():
            return self.home.call(self.run.record, step, metrics, samples)

    def best_merit(self) -> tuple[float, ...]:
        return self.home.call(self.run.best_merit)

    @contextmanager
    def new_best(self, merit: tuple[float, ...]) -> Iterator[Path]:
        with self._filling() as folder:
            yield folder
        with _told_plainly():
            self.home.call(self.run.adopt_best, self.run.incoming, merit)

    @contextmanager
    def new_checkpoint(self, step: int, learners: int, config: Config) -> Iterator[Path]:
        with self._filling() as folder:
            yield folder
        with _told_plainly():
            commit = self.run.checkpoints.commit
            self.home.call(commit, self.run.incoming, step, learners, config.precision)
        self.home.call(self.run.prune, config.keep_checkpoints)

    @contextmanager
    def _filling(self) -> Iterator[Path]:
        try:
            with _told_plainly():
                self.home.call(self.run.incoming.mkdir)
                with self.home.filling(self.run.incoming) as folder:
                    yield folder
        except BaseException:
            self.home.call(shutil.rmtree, self.run.incoming, True)
            raise


@contextmanager
def _told_plainly() -> Iterator[None]:
    try:
        yield
    except (OSError, SafetensorError) as error:
        codes = errno.ENOSPC, errno.EDQUOT
        if not any(
            f"Errno {code}]" in str(error) or f"error {code})" in str(error) for code in codes
        ):
            raise
        raise Failure("The disk is full. The last checkpoint is whole: make room.") from error
