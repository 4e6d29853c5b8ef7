"""From a command's arguments to a finished sweep: every check first, then the trials."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import yaml

from basics.errors import Failure
from basics.terminal import say
from cluster.connection import connect
from cluster.mapping import map_on_cluster
from cluster.mirror import mirrored
from cluster.storage import as_uri, local
from rl import paths as inputs
from rl.config import Config, configure
from rl.runs import resume as folders
from rl.runs.data import read_data
from rl.runs.folder import Run
from rl.runs.provenance import describe_code
from stories.annotation import Annotator
from tune.asking import open_ledger
from tune.ledger import FILE, Ledger
from tune.space import first_point

if TYPE_CHECKING:
    from tune.search import Seats, Study

TRIALS_ONLY = ("steps", "warmup")


def sweep(
    out: Path | None,
    recipe: str | None,
    space: Path | None,
    only: str | None,
    resume: bool,
    dry_run: bool,
    overrides: Mapping[str, Any],
) -> str:
    """Returns what the command prints: the table of trials, and where the best recipe is."""
    place = folders.destination(out, resume)
    with ExitStack() as stack:
        folder = stack.enter_context(mirrored(place, resume, dry_run))
        ledger = open_ledger(folder, recipe, space, only, resume, overrides)
        shared, plan = Run(folder, as_uri(place)), _Plan.of(ledger, folder)
        gathered = None if shared.data.exists() else read_data(plan.config, shared, stack, False)
        plan.check()
        say(f"Data: {ledger.settings.get('data', 'the bundled sample')}.")
        say(f"Code: {describe_code()}.")
        # A sweep's folder is held and logged to as a run's is.
        log = stack.enter_context(_claim(shared, dry_run))
        if plan.config.ray:
            stack.enter_context(connect(log))
        plan.check_room()
        if dry_run:
            asked = ledger.model_dump(by_alias=True, exclude={"format", "trials"})
            return yaml.safe_dump(asked, sort_keys=False).rstrip()

        ledger.write(folder)
        if not plan.config.ray:  # That is for each trial's learner. Tune still needs Ray.
            stack.enter_context(connect(log))
        if gathered:
            spread = map_on_cluster if gathered.is_worth_spreading else map
            say(gathered.write(shared.data, Annotator(), spread).summary())
        data = shared.data if shared.data.exists() else Path(str(plan.config.data))
        table = _search(plan, data, shared)
    return f"{table}\n{place}/best.yaml"


@contextmanager
def _claim(shared: Run, dry_run: bool) -> Iterator[Path]:
    """Yield the log file. A sweep that is refused before it has a ledger leaves nothing."""
    if dry_run:
        with folders.claim(shared, dry_run) as log:
            yield log
        return
    existed = shared.folder.exists()
    shared.folder.mkdir(parents=True, exist_ok=True)
    with folders.lock(shared):
        try:
            yield shared.log
        finally:
            if not (shared.folder / FILE).exists():
                shared.log.unlink()
                if not existed:
                    shared.folder.rmdir()


@dataclass(frozen=True)
class _Plan:
    ledger: Ledger
    folder: Path
    config: Config
    builds_graph: bool

    @classmethod
    def of(cls, ledger: Ledger, folder: Path) -> "_Plan":
        builds = "lambda" in ledger.space and not (
            ledger.settings.get("graph") or ledger.planner_model
        )
        graph = {"graph": Run(folder / "graph").model} if builds else {}
        return cls(ledger, folder, inputs.downloaded(configure(ledger.settings, graph)), builds)

    def check(self) -> None:
        from rl.tasks.bpot.task import BpotTask

        if not self.ledger.planner_model:
            others = [entry for entry in self.config.extra_rewards if entry.name != "graph"]
            unbuilt = {"graph": None, "extra_rewards": others} if self.builds_graph else {}
            BpotTask.check(self.config.model_copy(update=unbuilt))

    def check_room(self) -> None:
        from rl.runs.placement import place_run

        if not self.ledger.planner_model:
            say(f"For one trial: {place_run(self.config.where_unset(learners=1, actors=0))}.")

    def study(self, data: Path, shared: Run) -> "tuple[Study, Seats]":
        from tune import planning, training
        from tune.search import Seats

        if model := self.ledger.planner_model:
            return planning.PlannerStudy(local(model), data), Seats(1, 0)
        config = self.config.model_copy(update={"data": str(data), "columns": None})
        settings = training.share(config, shared, self.builds_graph)
        seats, settings = training.seat(
            settings, min(self.ledger.count, self.ledger.at_once or 999)
        )
        return training.TrainingStudy(self.folder, settings), seats


def _search(plan: _Plan, data: Path, shared: Run) -> str:
    from rl.tasks.bpot.task import AUTHORS_ETA
    from tune.search import search
    from tune.summary import summarise

    ledger, (study, seats) = plan.ledger, plan.study(data, shared)
    say(
        f"Sweeping {', '.join(ledger.space)} in {shared}: "
        f"{ledger.count} trials, {seats.count} at once."
    )
    first = first_point(ledger.space, plan.config.where_unset(eta=AUTHORS_ETA))
    lasting = {key: value for key, value in ledger.settings.items() if key not in TRIALS_ONLY}
    lasting |= {"graph": f"{shared}/graph/model"} if plan.builds_graph else {}
    try:
        search(study, ledger, plan.folder, first, seats, plan.config.seed)
    finally:
        if ledger.best is not None:
            table = summarise(ledger, plan.folder, {} if ledger.planner_model else lasting)
    if ledger.best is None:
        raise Failure(f"Every trial failed. The first: {ledger.trials[0].error}")
    return table
