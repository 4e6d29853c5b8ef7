"""Experiment trackers, which get a copy of each step's metrics and can never hold training up."""

import os
import re
import threading
import time
import uuid
from collections.abc import Callable, Mapping
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from queue import SimpleQueue
from typing import Any, Literal, Protocol

from tensorboardX.event_file_writer import EventsWriter
from tensorboardX.proto import event_pb2, summary_pb2
from tensorboardX.summary import scalar

from basics.errors import UserError
from basics.files import write_text
from basics.terminal import warn
from rl.config import Config, flatten

PROJECT = "analepsis"
CLOSING_SECONDS = 30.0
"""How long the end of a run waits for its trackers."""
Ending = Literal["FINISHED", "FAILED", "KILLED"]
"""How a run ended, in MLflow's words."""


class Tracker(Protocol):
    """It may block or raise anywhere, since it is only ever used through `Trackers`."""

    def log(self, step: int, metrics: Mapping[str, float]) -> None: ...

    def close(self, ending: Ending) -> None: ...


class TensorBoard:
    """`SummaryWriter` will not do: once its thread has died, it blocks for good, even at exit."""

    def __init__(self, folder: Path, start: int) -> None:
        folder.mkdir(exist_ok=True)
        self._file = EventsWriter(str(folder / "events"))
        # This makes TensorBoard forget the steps that a resumed run takes again.
        self._write(start + 1, session_log=event_pb2.SessionLog(status=event_pb2.SessionLog.START))

    def log(self, step: int, metrics: Mapping[str, float]) -> None:
        values = [scalar(name, value).value[0] for name, value in metrics.items()]
        self._write(step, summary=summary_pb2.Summary(value=values))

    def close(self, ending: Ending) -> None:
        self._file.close()

    def _write(self, step: int, **content: Any) -> None:
        self._file.write_event(event_pb2.Event(step=step, wall_time=time.time(), **content))
        self._file.flush()


class WeightsAndBiases:
    """Its own variables, such as `WANDB_PROJECT` and `WANDB_MODE`, say where the run goes."""

    def __init__(self, run: Path, config: Config) -> None:
        import wandb

        self._run = wandb.init(
            project=os.environ.get("WANDB_PROJECT", PROJECT),
            id=_kept_id(run / "wandb.id", lambda: uuid.uuid4().hex[:12]),
            name=os.environ.get("WANDB_NAME", run.name),
            dir=run,
            config=config.as_dict(),
            resume="allow",
            settings=wandb.Settings(console="off"),
        )
        # W&B's own step cannot go back, as ours does when a run resumes from a checkpoint.
        self._run.define_metric("*", step_metric="step")

    def log(self, step: int, metrics: Mapping[str, float]) -> None:
        self._run.log({"step": step, **metrics})

    def close(self, ending: Ending) -> None:
        self._run.finish(exit_code={"FINISHED": 0, "FAILED": 1, "KILLED": 255}[ending])


class MLflow:
    """`MLFLOW_TRACKING_URI` and `MLFLOW_EXPERIMENT_NAME` say where the run goes."""

    def __init__(self, run: Path, config: Config) -> None:
        from mlflow import MlflowClient
        from mlflow.entities import Param

        self._client = client = MlflowClient()

        def start() -> str:
            name = os.environ.get("MLFLOW_EXPERIMENT_NAME", PROJECT)
            found = client.get_experiment_by_name(name)
            experiment = found.experiment_id if found else client.create_experiment(name)
            new = client.create_run(experiment, run_name=run.name).info.run_id
            client.log_batch(new, params=[Param(k, str(v)) for k, v in flatten(config.as_dict())])
            return new

        self._id = _kept_id(run / "mlflow.id", start)
        client.update_run(self._id, status="RUNNING")

    def log(self, step: int, metrics: Mapping[str, float]) -> None:
        from mlflow.entities import Metric

        now, plain = int(1000 * time.time()), partial(re.sub, r"[^\w./ -]|(?<=/)/", "_")
        self._client.log_batch(
            self._id, [Metric(plain(k), v, now, step) for k, v in metrics.items()]
        )

    def close(self, ending: Ending) -> None:
        self._client.set_terminated(self._id, ending)


def _kept_id(path: Path, new: Callable[[], str]) -> str:
    """A resumed run goes on under the id that it had."""
    if not path.exists():
        write_text(path, new())
    return path.read_text()


class Trackers:
    """Opens and runs each tracker in its own thread. One that fails is dropped, with a warning."""

    def __init__(self, openers: Mapping[str, Callable[[], Tracker]]) -> None:
        self._threads = [_TrackerThread(name, opener) for name, opener in openers.items()]
        for thread in self._threads:
            thread.start()

    def log(self, step: int, metrics: Mapping[str, float]) -> None:
        for thread in self._threads:
            if thread.is_alive():
                thread.steps.put((step, dict(metrics)))

    def close(self, ending: Ending) -> None:
        for thread in self._threads:
            thread.steps.put(ending)
        deadline = time.monotonic() + CLOSING_SECONDS
        for thread in self._threads:
            thread.join(max(0, deadline - time.monotonic()))
            if thread.is_alive():
                warn(f"{thread.name} does not answer, and may lack steps that metrics.jsonl has.")


def check_trackers(config: Config) -> None:
    for name in {"wandb", "mlflow"}.intersection(config.report_to):
        if find_spec(name) is None:
            raise UserError(f"report_to={name} needs its library: pip install 'analepsis[{name}]'.")


def open_trackers(run: Path, config: Config, start: int) -> Trackers:
    """The trackers of a run folder, for the steps after `start`."""
    openers: dict[str, Callable[[], Tracker]] = {
        "tensorboard": partial(TensorBoard, run / "tensorboard", start),
        "wandb": partial(WeightsAndBiases, run, config),
        "mlflow": partial(MLflow, run, config),
    }
    return Trackers({name: openers[name] for name in config.report_to})


class _TrackerThread(threading.Thread):
    def __init__(self, name: str, opener: Callable[[], Tracker]) -> None:
        super().__init__(name=name, daemon=True)
        self.opener = opener
        self.steps: SimpleQueue[tuple[int, Mapping[str, float]] | Ending] = SimpleQueue()

    def run(self) -> None:
        try:
            tracker = self.opener()
            try:
                while not isinstance(logged := self.steps.get(), str):
                    tracker.log(*logged)
            finally:
                tracker.close(logged if isinstance(logged, str) else "FAILED")
        except Exception as error:
            warn(f"{self.name} failed, and gets no more metrics. Training goes on. ({error})")
