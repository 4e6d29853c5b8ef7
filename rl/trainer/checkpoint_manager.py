"""A run's checkpoints and its best model: each is written whole or not at all."""

import json
import shutil
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from basics.disk import explain_full_disk
from basics.files import follow_umask, whole_folder, write_text
from cluster.home import Home
from planners.models import training_stories
from planners.models.manifest import Manifest
from rl.config import Config
from rl.trainer.checkpoints import Checkpoint

MODEL, INCOMING = "model", ".incoming"
"""The best model, and the folder in which a model or a checkpoint lies until it is complete."""


@dataclass(frozen=True)
class CheckpointManager:
    run: Path
    home: Home = field(default_factory=Home)
    """The node whose disk holds the run folder."""

    def whole(self) -> list[Checkpoint]:
        """The checkpoints that can be loaded, oldest first."""
        found = filter(None, map(Checkpoint.read, self.run.glob("checkpoints/step-*")))
        return sorted(found, key=lambda checkpoint: checkpoint.step)

    def damaged(self) -> list[Path]:
        return sorted(f for f in self.run.glob("checkpoints/step-*") if not Checkpoint.read(f))

    def last(self) -> Checkpoint | None:
        return next(reversed(self.home.call(self.whole)), None)

    def best_merit(self) -> tuple[float, ...]:
        path = self.run / MODEL / "merit.json"
        return self.home.call(lambda: tuple(json.loads(path.read_bytes())) if path.exists() else ())

    def best_step(self) -> float | None:
        """Call this on the node that holds the run folder."""
        model = self.run / MODEL
        return Manifest.read(model).metrics.get("step") if model.exists() else None

    def new_checkpoint(
        self, step: int, learners: int, config: Config
    ) -> AbstractContextManager[Path]:
        """Yield a folder to fill. It then becomes the step's checkpoint, and old ones go."""
        checkpoint = Checkpoint(self.run / INCOMING, step, learners, config.precision)
        return self._incoming(self._commit_checkpoint, checkpoint, config.keep_checkpoints)

    def new_best(self, merit: tuple[float, ...]) -> AbstractContextManager[Path]:
        """Yield a folder to fill. It then replaces `model/`."""
        return self._incoming(self._commit_best, merit)

    @contextmanager
    def _incoming(self, commit: Callable[..., None], *arguments: object) -> Iterator[Path]:
        incoming = self.run / INCOMING
        try:
            with explain_full_disk(self.run):
                self.home.call(incoming.mkdir)
                with self.home.staging_folder(incoming) as folder:
                    yield folder
                self.home.call(commit, *arguments)
        except BaseException:
            self.home.call(shutil.rmtree, incoming, True)
            raise

    def _commit_checkpoint(self, checkpoint: Checkpoint, keep: int) -> None:
        follow_umask(checkpoint.folder)
        checkpoint.seal()
        final = self.run / "checkpoints" / f"step-{checkpoint.step:06d}"
        final.parent.mkdir(exist_ok=True)
        shutil.rmtree(final, ignore_errors=True)
        checkpoint.folder.rename(final)

        best = self.best_step()
        old = [each.folder for each in self.whole()[:-keep] if each.step != best]
        for folder in old + self.damaged():
            shutil.rmtree(folder)

    def _commit_best(self, merit: tuple[float, ...]) -> None:
        with whole_folder(self.run / MODEL) as folder:
            (self.run / INCOMING).replace(folder)
            if (learned := self.run / training_stories.FILE).exists():
                shutil.copyfile(learned, folder / learned.name)
            write_text(folder / "merit.json", json.dumps(merit))
