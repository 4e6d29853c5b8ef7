"""Running the trials on Ray Tune. Optuna proposes their values, and ASHA stops the weak ones.

Each call advances a trial to its next rung. It holds no resources between calls, so stopping it
leaks nothing. A resumed sweep replays its stored results, from which Optuna and ASHA learn again.
`Tuner.restore` is not used, because it cannot add trials and would load pickles from the folder.
"""

import gc
import shutil
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import optuna
from ray import tune
from ray.tune.schedulers import ASHAScheduler
from ray.tune.search.optuna import OptunaSearch

from basics.errors import first_line
from basics.seeds import derive
from basics.terminal import say, warn
from cluster.connection import environment
from cluster.home import Home
from tune.search_space import Point, Range, Value
from tune.state import RungResult, SweepState, Trial, trial_folder

RANDOM_TRIALS = 5
"""How many trials Optuna draws at random before it models their scores."""


@dataclass(frozen=True)
class TrialSpec:
    """What each trial of a sweep runs, and what it reserves on this node."""

    advance: Callable[[Path, Point, int], RungResult]
    """Takes a trial's folder and values, and brings the trial to the given step."""
    rungs: list[int]
    """The steps at which trials are compared. Each is about twice the one before."""
    at_once: int = 1
    cpus: float = 0
    gpus: float = 0


def run_trials(spec: TrialSpec, state: SweepState, folder: Path, first: Point, seed: int) -> None:
    for trial in state.trials:
        if trial.status == "failed":  # It is tried again, as the machine may have been at fault.
            trial.status, trial.error = "unfinished", None
    # Trials run on this node, which has their folders. Ray refuses a bundle that asks for nothing.
    bundle = {"CPU": spec.cpus, "GPU": spec.gpus, "memory": 1}
    resources = tune.PlacementGroupFactory(
        [bundle], bundle_label_selector=[Home.current().selector]
    )
    trainable = tune.with_parameters(_Trainable, spec=spec, folder=folder)
    quiet = {"TUNE_DISABLE_SIGINT_HANDLER": "1", "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1"}
    with tempfile.TemporaryDirectory(prefix="tune-") as scratch, environment(quiet):
        tune.Tuner(
            tune.with_resources(trainable, resources),
            tune_config=tune.TuneConfig(
                search_alg=_Searcher(state, folder, first, seed),
                scheduler=ASHAScheduler(
                    "budget", "score", "max", 2 ** (len(spec.rungs) - 1), reduction_factor=2
                ),
                num_samples=max(state.count, len(state.trials)),
                max_concurrent_trials=spec.at_once,
                reuse_actors=True,
            ),
            run_config=tune.RunConfig(
                storage_path=scratch,
                verbose=0,
                callbacks=[_StateWriter(state, folder, len(spec.rungs))],
                checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
            ),
        ).fit()


class _Searcher(OptunaSearch):
    """Proposes the stored trials again and then new ones, which it adds to `sweep.json`."""

    def __init__(self, state: SweepState, folder: Path, first: Point, seed: int) -> None:
        # Under the same seed, a resumed sweep would propose its first random trials again.
        own_seed = derive(seed, "sweep", len(state.trials)) % 2**32
        super().__init__(
            {key: _distribution(entry) for key, entry in state.space.items()},
            metric="score",
            mode="max",
            points_to_evaluate=[trial.values for trial in state.trials] or [first],
            sampler=optuna.samplers.TPESampler(n_startup_trials=RANDOM_TRIALS, seed=own_seed),
        )
        self.state, self.folder, self.number = state, folder, -1

    def suggest(self, trial_id: str) -> dict[str, Any]:
        values = super().suggest(trial_id)
        self.number += 1
        if self.number == len(self.state.trials):
            self.state.trials.append(Trial(values=values))
        self.state.write(self.folder)
        return {"number": self.number}


class _Trainable(tune.Trainable):
    def setup(self, config: dict[str, Any], spec: TrialSpec, folder: Path) -> None:
        self.spec, self.folder = spec, folder

    def reset_config(self, _: dict[str, Any]) -> bool:
        return True

    def step(self) -> dict[str, Any]:
        number, rung, rungs = self.config["number"], self.iteration, self.spec.rungs
        trial = SweepState.read(self.folder).trials[number]
        if rung < len(trial.results):
            result = trial.results[rung]
        else:
            result = self.spec.advance(trial_folder(self.folder, number), trial.values, rungs[rung])
            gc.collect()  # A DeepSpeed engine holds gigabytes in reference cycles.
        return {
            "budget": 2**rung,
            "score": result.score,
            "result": result.model_dump_json(),
            "done": rung + 1 == len(trial.results if trial.status == "stopped" else rungs),
        }


class _StateWriter(tune.Callback):
    """Records each trial's results and its end in `sweep.json`."""

    def __init__(self, state: SweepState, folder: Path, rungs: int) -> None:
        self.state, self.folder, self.rungs = state, folder, rungs

    def on_trial_result(self, trial: Any, result: dict[str, Any], **_: object) -> None:
        own = self.state.trials[trial.config["number"]]
        if result["training_iteration"] > len(own.results):
            own.results.append(RungResult.model_validate_json(result["result"]))
            self.state.write(self.folder)

    def on_trial_complete(self, trial: Any, **_: object) -> None:
        number = trial.config["number"]
        own = self.state.trials[number]
        if own.status == "unfinished":
            own.status = "finished" if len(own.results) == self.rungs else "stopped"
            self.state.write(self.folder)
            shutil.rmtree(trial_folder(self.folder, number) / "checkpoints", ignore_errors=True)
            last = own.results[-1]
            shown = ", ".join(f"{name} {value:.4g}" for name, value in last.metrics.items())
            say(f"Trial {number} {own.status}{f' at step {last.step}' * bool(last.step)}: {shown}.")

    def on_trial_error(self, trial: Any, **_: object) -> None:
        own, error = self.state.trials[trial.config["number"]], trial.get_error()
        message = str(getattr(error, "cause", None) or error).strip()
        own.status, own.error = "failed", first_line(message) or "Its process died."
        self.state.write(self.folder)
        warn(f"Trial {trial.config['number']} failed: {own.error}")


def _distribution(entry: Range | list[Value]) -> Any:
    if not isinstance(entry, Range):
        return optuna.distributions.CategoricalDistribution(entry)
    if isinstance(entry.low, int) and isinstance(entry.high, int):
        return optuna.distributions.IntDistribution(entry.low, entry.high, entry.log)
    return optuna.distributions.FloatDistribution(entry.low, entry.high, entry.log)
