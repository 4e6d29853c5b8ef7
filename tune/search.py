"""Ray Tune, with Optuna proposing trials and ASHA stopping the weak ones.

A trial advances one rung in each call and holds nothing in between, so stopping it leaks nothing.
Resuming replays the ledger, which teaches Optuna and ASHA again what they knew.
"""

import gc
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import optuna
from ray import tune
from ray.tune.schedulers import ASHAScheduler
from ray.tune.search.optuna import OptunaSearch

from basics.seeds import derive
from basics.terminal import say, warn
from cluster.connection import environment
from cluster.home import Home
from tune.ledger import Ledger, Result, Trial, trial_folder
from tune.space import Choice, Range

RANDOM_TRIALS = 5
"""Before Optuna's model of the scores takes over."""


class Study(Protocol):
    @property
    def rungs(self) -> list[int]:
        """The steps at which trials are compared. Each is about twice the one before."""

    def advance(self, number: int, values: dict[str, Choice], step: int) -> Result: ...


@dataclass(frozen=True)
class Seats:
    """How many trials run at once, and what each reserves on this node."""

    count: int
    cpus: float
    gpus: float = 0


def search(
    study: Study, ledger: Ledger, folder: Path, first: dict[str, Choice], seats: Seats, seed: int
) -> None:
    for trial in ledger.trials:
        if trial.status == "failed":  # The machine may have been at fault.
            trial.status, trial.error = "unfinished", None
    ledger.write(folder)
    # The run folders are on this node. Ray refuses a bundle that asks for nothing.
    bundle = {"CPU": seats.cpus, "GPU": seats.gpus, "memory": 1}
    resources = tune.PlacementGroupFactory(
        [bundle], bundle_label_selector=[Home.current().selector]
    )
    quiet = {"TUNE_DISABLE_SIGINT_HANDLER": "1", "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1"}
    with tempfile.TemporaryDirectory(prefix="tune-") as scratch, environment(quiet):
        tune.Tuner(
            tune.with_resources(
                tune.with_parameters(_Trial, study=study, folder=folder), resources
            ),
            tune_config=tune.TuneConfig(
                search_alg=_Proposer(ledger, first, seed),
                scheduler=ASHAScheduler(
                    "share", "score", "max", 2 ** (len(study.rungs) - 1), reduction_factor=2
                ),
                num_samples=max(ledger.count, len(ledger.trials)),
                max_concurrent_trials=seats.count,
                reuse_actors=True,
            ),
            run_config=tune.RunConfig(
                storage_path=scratch,
                verbose=0,
                callbacks=[_Clerk(ledger, folder, len(study.rungs))],
                checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
            ),
        ).fit()


class _Proposer(OptunaSearch):
    """Numbers its proposals, and starts with those of the ledger."""

    def __init__(self, ledger: Ledger, first: dict[str, Choice], seed: int) -> None:
        # Under the same seed, a resumed sweep would propose its first random trials again.
        own_seed = derive(seed, "sweep", len(ledger.trials)) % 2**32
        super().__init__(
            {key: _distribution(entry) for key, entry in ledger.space.items()},
            metric="score",
            mode="max",
            points_to_evaluate=[trial.values for trial in ledger.trials] or [first],
            sampler=optuna.samplers.TPESampler(n_startup_trials=RANDOM_TRIALS, seed=own_seed),
        )
        self.proposed = 0

    def suggest(self, trial_id: str) -> dict[str, Any]:
        self.proposed += 1
        return {"number": self.proposed - 1, "values": super().suggest(trial_id)}


class _Trial(tune.Trainable):
    def setup(self, config: dict[str, Any], study: Study, folder: Path) -> None:
        self.study, self.folder = study, folder

    def reset_config(self, _: dict[str, Any]) -> bool:
        return True

    def step(self) -> dict[str, Any]:
        number, values, rung = self.config["number"], self.config["values"], self.iteration
        known = Ledger.read(self.folder).trials[number : number + 1] or [Trial(values=values)]
        results, last = known[0].results, len(self.study.rungs)
        if known[0].status == "stopped":
            last = len(results)
        if rung < len(results):
            result = results[rung]
        else:
            result = self.study.advance(number, values, self.study.rungs[rung])
            gc.collect()  # A DeepSpeed engine is all cycles, and holds gigabytes.
        return {
            "share": 2**rung,
            "score": result.score,
            "result": result.model_dump_json(),
            "done": rung + 1 == last,
        }


class _Clerk(tune.Callback):
    """The one writer of the ledger."""

    def __init__(self, ledger: Ledger, folder: Path, rungs: int) -> None:
        self.ledger, self.folder, self.rungs = ledger, folder, rungs

    def on_trial_start(self, iteration: int, trials: list[Any], trial: Any, **_: object) -> None:
        for proposed in trials[len(self.ledger.trials) :]:
            self.ledger.trials.append(Trial(values=proposed.config["values"]))
        self.ledger.write(self.folder)

    def on_trial_result(self, trial: Any, result: dict[str, Any], **_: object) -> None:
        own = self.ledger.trials[trial.config["number"]]
        if result["training_iteration"] > len(own.results):
            own.results.append(Result.model_validate_json(result["result"]))
            self.ledger.write(self.folder)

    def on_trial_complete(self, trial: Any, **_: object) -> None:
        number = trial.config["number"]
        own = self.ledger.trials[number]
        if own.status == "unfinished":
            own.status = "finished" if len(own.results) == self.rungs else "stopped"
            self.ledger.write(self.folder)
            shutil.rmtree(trial_folder(self.folder, number) / "checkpoints", ignore_errors=True)
            last = own.results[-1]
            shown = ", ".join(f"{name} {value:.4g}" for name, value in last.metrics.items())
            say(f"Trial {number} {own.status}{f' at step {last.step}' * bool(last.step)}: {shown}.")

    def on_trial_error(self, iteration: int, trials: list[Any], trial: Any, **_: object) -> None:
        self.on_trial_start(iteration, trials, trial)
        own, error = self.ledger.trials[trial.config["number"]], trial.get_error()
        told = str(getattr(error, "cause", None) or error).strip()
        own.status, own.error = "failed", told.partition("\n")[0] or "Its process died."
        self.ledger.write(self.folder)
        warn(f"Trial {trial.config['number']} failed: {own.error}")


def _distribution(entry: Range | list[Choice]) -> Any:
    if not isinstance(entry, Range):
        return optuna.distributions.CategoricalDistribution(entry)
    if isinstance(entry.low, int) and isinstance(entry.high, int):
        return optuna.distributions.IntDistribution(entry.low, entry.high, entry.log)
    return optuna.distributions.FloatDistribution(entry.low, entry.high, entry.log)
