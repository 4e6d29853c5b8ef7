"""From a command's options to a finished run: all checks first, then the data, then training."""

import shutil
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from basics.terminal import say
from cluster.connection import connect
from cluster.mapping import map_on_cluster
from cluster.mirror import mirrored
from cluster.placement import Placement
from cluster.storage import as_uri
from planners.models.training_stories import TrainingStories, inherited
from rl.config import Config
from rl.effects import Start, used_settings
from rl.paths import as_given, downloaded
from rl.runs.data import (
    count_stories,
    data_fingerprint,
    first_prompts,
    has_same_data,
    is_ready,
    read_data,
)
from rl.runs.folder import Run
from rl.runs.options import LaunchOptions
from rl.runs.provenance import describe_code
from rl.runs.resume import claim, destination, new_arguments, resolve_config, snapshot
from rl.runs.spec import RunSpec
from stories.annotation import Annotator
from stories.corpus import Corpus
from stories.preparation import Gathered
from stories.prompt import Prompt


@dataclass(frozen=True)
class _CheckedRun:
    """A run that has passed every check, holds its folder, and has a place on the cluster."""

    options: LaunchOptions
    run: Run
    config: Config
    facts: dict[str, Any]
    raw_data: Gathered | None
    start: Start
    placement: Placement | None
    """Nothing if no network is trained, as for a GraphPlan without a writer."""
    memory: str


def launch(options: LaunchOptions) -> Path | str:
    """Train, and return the run's folder or URI."""
    place = destination(options.out, options.resume)
    with ExitStack() as stack:
        folder = stack.enter_context(mirrored(place, options.resume, options.dry_run))
        checked = _check(options, Run(folder, as_uri(place)), stack)
        if options.dry_run:
            comments = f"# {checked.placement}.\n# {checked.memory}.\n" * bool(checked.placement)
        else:
            spec = _prepare(checked)
            # Until pretraining is done, the run keeps its settings as given: `steps` may be unset.
            pretrains = _pretrains(options, checked.config)
            _train(spec, checked.placement, _pretrain(checked, spec.data) if pretrains else None)
    if options.dry_run:  # Only now is standard output the terminal's again.
        print(comments + as_given(checked.config).to_yaml(), end="")
    return place


def _check(options: LaunchOptions, run: Run, stack: ExitStack) -> _CheckedRun:
    found = snapshot(run)
    kind, (given, given_keys) = options.kind, resolve_config(options, run)
    has_data = run.has_results and run.data.exists() and given.data == run.config().data
    config = downloaded(given, has_data)
    raw_data = read_data(config, run, stack, bare_events=kind == "pretrained")
    if _pretrains(options, config) and config.pretraining.data and not run.pretraining.has_begun:
        own_data = config.model_copy(update={"data": config.pretraining.data, "columns": None})
        read_data(own_data, run.pretraining, stack, bare_events=True)
    # torch takes seconds to import, so the checks that can do without it come first.
    from planners.models.backbones import load_backbone
    from rl.rewards.functions import try_rewards
    from rl.runs.arguments import check_arguments
    from rl.runs.placement import place_on_cards, place_run
    from rl.runs.sizing import sized_for_gpus
    from rl.runs.trackers import check_trackers
    from rl.tasks.registry import TASKS

    check_trackers(config)
    prompts = first_prompts(config, run, raw_data)
    has_stories = prompts[0].story is not None
    config = TASKS[kind].check(config, prompts)
    start, network = check_arguments(
        new_arguments(options, run), config, kind, not options.resume, has_stories
    )
    # Under Ray, the GPUs are the workers', and a model that was loaded here would stay on one.
    try_rewards(config.model_copy(update={"device": "cpu"} if config.ray else {}), prompts)
    log = stack.enter_context(claim(run, found, options.dry_run))
    learns = kind != "graphplan" or config.writer.steps != 0
    needs_ray = config.ray and (learns or (raw_data and raw_data.is_worth_spreading))
    if needs_ray and not options.gpu_memory:
        stack.enter_context(connect(log))
    placement = place_on_cards(config) if learns and options.gpu_memory else None
    placement = placement or (place_run(config, "batch_size" not in given_keys) if learns else None)
    is_same = has_same_data(config, run)
    facts = {"kind": kind, "data": run.facts()["data"] if is_same else data_fingerprint(config)}
    say(f"Data: {given.data or 'the bundled sample'} (hash {facts['data']}).")
    say(f"Code: {describe_code()}.")
    if learns and kind != "pretrained":
        say(f"Objective: {config.objective}.")
    if placement:
        say(f"{placement}.")
        config = config.where_unset(
            learners=placement.learners.count, actors=placement.actors.count
        )
        if placement.learners.gpus:
            stories = count_stories(config, run, raw_data)
            config = sized_for_gpus(config, placement.learners.count, stories, given_keys)
    memory = _check_memory(options, config, placement, prompts) if placement else ""
    if placement and not options.gpu_memory:
        load_backbone(network, as_stored=True)  # Only now are weights downloaded and read.
    return _CheckedRun(options, run, config, facts, raw_data, start, placement, memory)


def _check_memory(
    options: LaunchOptions, config: Config, placement: Placement, prompts: list[Prompt]
) -> str:
    """Refuse a run that cannot fit, and say what any other needs."""
    from cluster.capacity import launchable, nodes
    from rl.runs.footprint import Footprint, placed
    from rl.runs.placement import largest_card

    card = None
    if placement.learners.gpus:
        card = options.gpu_memory * 1e9 if options.gpu_memory else largest_card(config)
    if card == 0:
        return "Memory: no GPU node is up. Give --gpu-memory for an estimate"
    footprint = Footprint.of(options.kind, placed(config, placement), prompts, card)
    footprint.check(is_here=bool(card) or not config.ray or len(nodes() + launchable()) == 1)
    return str(footprint)


def _prepare(checked: _CheckedRun) -> RunSpec:
    """Annotate a raw corpus, and let the task fill in the keys that depend on the data."""
    from rl.tasks.registry import TASKS

    options, run, config, raw_data = checked.options, checked.run, checked.config, checked.raw_data
    given = Path(config.data or "")
    if (raw_data or is_ready(config)) and not (run.has_results or given.is_relative_to(run.data)):
        run.discard_data()  # A start that came to nothing prepared it from other data.
    # This can take minutes. If anything but a user's mistake cuts it short, it can be resumed.
    with run.initialise(config, checked.facts):
        if raw_data:
            mapper = map_on_cluster if config.ray and raw_data.is_worth_spreading else map
            say(raw_data.write(run.data, Annotator(), mapper).summary())
        corpus = Corpus(run.data if run.data.exists() else given)
        starts = config.init, config.graph, config.model, config.writer.model
        learned = TrainingStories.of(corpus.train) | inherited(filter(None, starts))
        learned.write(run.folder)
        config, manifest = TASKS[options.kind].prepare(config, corpus, run.folder)
    manifest = manifest.with_settings(used_settings(as_given(config), options.kind, checked.start))
    return RunSpec(run, config, manifest, corpus.folder, options.until, options.parent)


def _train(spec: RunSpec, placement: Placement | None, pretrained: str | None = None) -> None:
    from rl.runs.supervisor import supervise

    spec.run.write_config(spec.config)
    if pretrained:
        (TrainingStories.read(spec.run.folder) | inherited([pretrained])).write(spec.run.folder)
        manifest = spec.manifest.with_settings(spec.manifest.config | {"init": pretrained})
        config = spec.config.model_copy(update={"init": pretrained})
        spec = replace(spec, config=config, manifest=manifest)
    if placement:
        supervise(spec, placement)


def _pretrains(options: LaunchOptions, config: Config) -> bool:
    return options.kind == "bpot" and config.pretraining.first and config.init is None


def _pretrain(main: _CheckedRun, data: Path) -> str:
    """Make or finish the pretrained model that a run starts from, and return its folder."""
    run = main.run.pretraining
    if not run.is_finished:
        say("Pretraining first.")
        if not run.has_begun:
            shutil.rmtree(run.folder, ignore_errors=True)  # What a killed start left.
        own: dict[str, Any] = {"data": data, "columns": None, "graph": None, "extra_rewards": []}
        own |= {"rewards": None, "objective": "supervised", "reward": "ot"}
        settings = as_given(main.config).as_dict() | own
        options = LaunchOptions(
            "pretrained",
            settings,
            recipe="",
            resume=run.has_begun,
            parent=str(main.run),
            is_stage=True,
        )
        with ExitStack() as stack:
            checked = _check(options, run, stack)
            _train(_prepare(checked), checked.placement)
    return str(run.model)
