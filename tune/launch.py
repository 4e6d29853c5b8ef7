"""Running a sweep: its arguments are checked first, and then its trials run."""

from collections.abc import Mapping
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import yaml

from basics.errors import Failure, UserError
from basics.settings import validate
from basics.terminal import say
from cluster.connection import connect
from cluster.mapping import map_on_cluster
from cluster.mirror import mirrored
from cluster.storage import as_uri, local
from planners.models.manifest import Manifest, find_model
from rl.config import Config, configure, flatten
from rl.effects import SAMPLING_OBJECTIVES, with_objective
from rl.paths import absolute, downloaded
from rl.recipes import default_recipe
from rl.runs.data import count_stories, first_prompts, read_data
from rl.runs.folder import Run
from rl.runs.provenance import describe_code
from rl.runs.resume import EXECUTION, claim, destination, recipe_settings, snapshot
from stories.annotation import Annotator
from tune import search_space
from tune.state import FILE, SweepState

OWN_KEYS = ("trials", "at_once", "planner_model")


class SweepFolder(Run):
    """It is locked and logged to like a run's folder, and removed if the sweep is refused."""

    @property
    def has_begun(self) -> bool:
        return (self.folder / FILE).is_file()


def run_sweep(
    out: Path | None,
    recipe: str | None,
    space: Path | None,
    only: str | None,
    resume: bool,
    dry_run: bool,
    overrides: Mapping[str, Any],
) -> str:
    """Return what the command prints: the table of trials, and the path of the best recipe."""
    place = destination(out, resume)
    with ExitStack() as stack:
        folder = stack.enter_context(mirrored(place, resume, dry_run))
        sweep = SweepFolder(folder, as_uri(place))
        found, earlier = snapshot(sweep), _earlier_state(sweep, resume)
        arguments = dict(flatten(overrides))
        given = with_objective("bpot", recipe_settings(recipe, resume), arguments, is_sweep=True)
        if earlier and "objective" not in arguments:
            given["objective"] = earlier.settings["objective"]
        state = _requested_state(earlier, given, space, only)
        graph = {"graph": Run(folder / "graph").model} if state.builds_graph else {}
        config = downloaded(configure(state.settings, graph))
        gathered = None if sweep.data.exists() else read_data(config, Run(folder), stack, False)
        # torch takes seconds to import, so the checks that can do without it come first.
        from tune import training_trials

        stored = earlier.settings if earlier else {}
        new = {k: v for k, v in arguments.items() if k not in OWN_KEYS and stored.get(k) != v}
        if not state.planner_model:
            prompts = first_prompts(config, Run(folder), gathered)
            if training_trials.follows_outlines(config, state.builds_graph, prompts):
                state = _for_prose(earlier, given, space, only)
                config = downloaded(configure(state.settings))
            config = training_trials.check_settings(config, new, state.builds_graph, prompts)
            search_space.refuse_useless_keys(state.space, config.as_dict())
        elif idle := new.keys() - {"data", "columns", "max_words", "lambda", "seed", "ray"}:
            raise UserError(f"{min(idle)} can have no effect here: --planner trains nothing.")
        if not count_stories(config, Run(folder), gathered, "valid"):
            raise UserError(
                "Trials are ranked on validation stories, and the data has none. Make some with "
                "`analepsis prepare --split 90:5:5`."
            )
        say(f"Data: {state.settings.get('data', 'the bundled sample')}.")
        say(f"Code: {describe_code()}.")
        log = stack.enter_context(claim(sweep, found, dry_run))
        if config.ray:
            stack.enter_context(connect(log))
        if not state.planner_model:
            training_trials.check_placement(config)
        if dry_run:
            asked = state.model_dump(by_alias=True, exclude={"format", "trials"})
            return yaml.safe_dump(asked, sort_keys=False).rstrip()

        state.write(folder)
        stack.enter_context(connect(log))  # Tune needs Ray even when the trials have ray=false.
        if gathered:
            spread = map_on_cluster if gathered.is_worth_spreading else map
            say(gathered.write(sweep.data, Annotator(), spread).summary())
        data = str(sweep.data if sweep.data.exists() else config.data)
        table = _search(state, config.model_copy(update={"data": data, "columns": None}), sweep)
    return f"{table}\n{place}/best.yaml"


def _search(state: SweepState, config: Config, sweep: SweepFolder) -> str:
    """Run the trials, and summarise those that have a result even if the sweep is interrupted."""
    from rl.tasks.objectives import usual_eta
    from tune import planner_trials, summary, training_trials, tuner

    if model := state.planner_model:
        measure = partial(planner_trials.measure, local(model), Path(str(config.data)))
        spec = tuner.TrialSpec(measure, rungs=[0])
    else:
        shared = training_trials.train_shared(config, sweep, state.builds_graph)
        spec = training_trials.trial_spec(shared, min(state.count, state.at_once or state.count))
    keys = ", ".join(state.space)
    under = "" if model else f" under objective={config.objective}"
    say(f"Sweeping {keys}{under} in {sweep}: {state.count} trials, {spec.at_once} at once.")
    usual = config.where_unset(eta=usual_eta(config))
    first = search_space.first_point(state.space, usual)
    try:
        tuner.run_trials(spec, state, sweep.folder, first, config.seed)
    finally:
        if state.ranking:
            table = summary.summarise(state, sweep.folder, graph=f"{sweep}/graph/model")
    if not state.ranking:
        raise Failure(f"Every trial failed. The first one's error was: {state.trials[0].error}")
    return table


def _earlier_state(sweep: SweepFolder, resume: bool) -> SweepState | None:
    if resume and not sweep.has_begun:
        raise UserError("There is no sweep to resume at that --out. Leave out --resume to start.")
    if not resume and not sweep.is_vacant:
        raise UserError(f"{sweep} already exists. Choose another --out, or --resume a sweep there.")
    return SweepState.read(sweep.folder) if resume else None


def _for_prose(
    earlier: SweepState | None, given: dict[str, Any], space_file: Path | None, only: str | None
) -> SweepState:
    """Titles alone cannot build a graph, so λ is swept only if one is given."""
    has_lambda = given.get("graph") or "lambda" in (only or "")
    default = {k: own for k, own in search_space.FOR_PROSE.items() if k != "lambda" or has_lambda}
    if (state := _requested_state(earlier, given, space_file, only, default)).builds_graph:
        raise UserError(
            "lambda acts on the outlines that a chat model plans. It needs graph=MODEL, from "
            "`analepsis graphplan`, and data that has titles alone."
        )
    return state


def _requested_state(
    earlier: SweepState | None,
    given: dict[str, Any],
    space_file: Path | None,
    only: str | None,
    default: search_space.SearchSpace | None = None,
) -> SweepState:
    """The state of a new sweep, or that of the earlier one with the changes that are allowed."""
    own = {key: given[key] for key in OWN_KEYS if key in given}
    given = (earlier.settings if earlier else {}) | {k: given[k] for k in given if k not in own}
    if not (earlier or own.get("planner_model")):
        given = default_recipe(given) | given
    usual = search_space.FOR_GRPO if given["objective"] == "grpo" else search_space.DEFAULT
    default = default or usual
    if model := str(own.get("planner_model") or ""):
        own["planner_model"] = as_uri(model) or str(find_model(model).resolve())
        built = Manifest.read(find_model(local(model)), kind="graphplan").config
        inherited = ("data", "columns", "max_words", "lambda")
        given = {key: built[key] for key in inherited if built.get(key) is not None} | given
        default = {"lambda": default["lambda"]}

    default = earlier.space if earlier else default
    space = search_space.read_space(space_file and local(space_file), only, default)
    if (model or (earlier and earlier.planner_model)) and list(space) != ["lambda"]:
        raise UserError("On a built GraphPlan only lambda can have an effect. Sweep it alone.")
    # λ acts through a graph. If that has yet to be built, any name will do for the checks.
    sampled = "lambda" in space and given["objective"] in SAMPLING_OBJECTIVES
    checked = given | ({"graph": given.get("graph") or "graph"} if sampled else {})
    search_space.refuse_useless_keys(space, checked)
    resolved = dict(flatten(absolute(configure(checked)).as_dict()))
    settings = {key: resolved[key] for key, value in given.items() if value is not None}
    fields = {"settings": settings, "space": search_space.typed(space, checked)} | own
    state = validate(SweepState, (earlier.model_dump(by_alias=True) if earlier else {}) | fields)
    if earlier:
        _refuse_changes(earlier, state)
    return state


def _refuse_changes(earlier: SweepState, state: SweepState) -> None:
    before, now = (
        each.settings | {"the space": each.space, "--planner": each.planner_model}
        for each in (earlier, state)
    )
    changes = [
        f"{key} was {before.get(key, 'not set')} and is now {now.get(key, 'not set')}"
        for key in before | now
        if before.get(key) != now.get(key) and key not in EXECUTION
    ]
    if changes:
        raise UserError(
            f"Cannot resume: {'; '.join(changes)}. Only trials, at_once and placement may change."
        )
