"""Trials that are training runs. This is the only part of a sweep that uses the trainer."""

import math
import shutil
from collections.abc import Mapping, Sequence
from contextlib import chdir
from functools import partial
from pathlib import Path
from typing import Any

import psutil

from basics.errors import Failure
from basics.terminal import say
from cluster.capacity import launchable, nodes
from cluster.connection import leave_private_home
from cluster.placement import ROLLOUT
from planners.models.manifest import Kind, Manifest
from rl.config import Config, configure
from rl.rewards.functions import try_rewards
from rl.runs.arguments import check_arguments
from rl.runs.folder import Run
from rl.runs.launch import launch
from rl.runs.options import LaunchOptions
from rl.runs.placement import place_run
from rl.tasks.initial_model import earlier_manifest
from rl.tasks.registry import TASKS
from rl.trainer.validation import FAITHFUL_ENOUGH
from stories.prompt import Prompt
from tune.search_space import Point
from tune.state import RungResult
from tune.tuner import TrialSpec

DEFAULT_STEPS = 100
RANKING = {False: ("critic",), True: ("outline", "sense")}
"""The rewards whose sum ranks trials of `grpo`, by whether those follow outlines."""
PROCESS_BYTES, BACKBONE_BYTES = 1.5e9, 1.2e9


def follows_outlines(config: Config, builds_graph: bool, prompts: Sequence[Prompt]) -> bool:
    config = config.model_copy(update={"graph": None}) if builds_graph else config
    return TASKS["bpot"].check(config, prompts).follows_outlines


def check_settings(
    config: Config, arguments: Mapping[str, Any], builds_graph: bool, prompts: Sequence[Prompt]
) -> Config:
    """Returns the settings with those that a trial would change, so that each rung resumes it."""
    asked, has_stories = config, prompts[0].story is not None
    if builds_graph:
        others = [entry for entry in config.reward_entries if entry.name != "graph"]
        config = config.model_copy(update={"graph": None, "rewards": None, "extra_rewards": others})
    config = TASKS["bpot"].check(config, prompts)
    # A sweep's warm-up comes on top of `steps`, its critic ranks the trials, and it builds a graph.
    own = ("warmup", "critic" if config.objective == "grpo" else "", "planner" * builds_graph)
    given = {key: value for key, value in arguments.items() if key.partition(".")[0] not in own}
    swept = {
        "graph": asked.graph,
        "steps": config.steps or DEFAULT_STEPS,
        "warmup": _warm_steps(config),
    }
    check_arguments(given, config.model_copy(update=swept), "bpot", bool(arguments), has_stories)
    # The GPUs are the trials', and a model that was loaded here would stay on one.
    try_rewards(config.model_copy(update={"device": "cpu"}), prompts)
    settled = ("format", "plan", "warmup", "anchor", "eta", *["rewards"] * config.follows_outlines)
    return asked.model_copy(update={key: getattr(config, key) for key in settled})


def check_placement(config: Config) -> None:
    say(f"For one trial: {place_run(config.where_unset(learners=1, actors=0))}.")


def train_shared(config: Config, sweep: Run, builds_graph: bool) -> Config:
    """Make or finish the graph and the warm start that trials share, and return their settings."""
    graph, warm = Run(sweep.folder / "graph"), Run(sweep.folder / "warm")
    config = config.where_unset(steps=DEFAULT_STEPS)
    plain = {"objective": "supervised", "reward": "ot", "eta": 0, "warmup": 0}
    supervised = config.as_dict() | plain | {"graph": None, "rewards": None, "extra_rewards": []}
    if builds_graph and not graph.model.exists():
        say("Building the graph that the trials share.")
        planner_alone = supervised | {"init": None, "lora": {}, "writer": {"steps": 0}}
        _train("graphplan", graph, planner_alone, parent=str(sweep))
    steps = _warm_steps(config)
    if steps and not warm.is_finished:
        say(f"Training the warm start that the trials share, for {steps} steps.")
        _train("bpot", warm, supervised | {"steps": steps}, parent=str(sweep))
    init = str(warm.model) if steps else config.init
    return config.model_copy(update={"init": init, "warmup": 0, "keep_checkpoints": 1})


def _warm_steps(config: Config) -> int:
    """As in a run, the warm-up takes three quarters of all steps. A trained model needs none."""
    if config.warmup is not None:
        share, steps = config.warmup, config.steps or DEFAULT_STEPS
        return int(share / (1 - share) * steps if share < 1 else share)
    earlier = earlier_manifest(config.init)
    is_trained = config.format == "chat" or (earlier and earlier.kind == "bpot")
    return 0 if is_trained else 3 * (config.steps or DEFAULT_STEPS)


def trial_spec(config: Config, max_at_once: int) -> TrialSpec:
    """Work out how many trials fit into the cluster at once, and give each its share.

    On one node, a trial with one learner trains in its own process. Any other trial starts Ray
    Train workers, which reserve their own resources.
    """
    cluster = nodes() + launchable()
    learners, actors = config.learners or 1, config.actors or 0
    usable = [node for node in cluster if actors or node.mark != ROLLOUT] or cluster
    gpus = sum(node.gpus for node in usable) if config.device != "cpu" else 0
    cpus = sum(node.cpus for node in usable)
    in_process = not config.ray or (len(cluster) == 1 and (learners, actors) == (1, 0))

    files = Path(config.init).rglob("model*.safetensors") if config.init else ()
    weights = sum(file.stat().st_size for file in files) or BACKBONE_BYTES
    # Besides the weights, a learner holds gradients, two moments, a rollout copy and activations.
    copies = 7 * learners if not gpus and (in_process or len(cluster) == 1) else 2
    memory = (1 if in_process else 2) * PROCESS_BYTES + weights * copies
    room = min((gpus or cpus) // (learners + actors), psutil.virtual_memory().available // memory)
    at_once = max(1, int(min(max_at_once, room)))
    cores = min(cpus / at_once / learners, *(node.cpus for node in usable if node.cpus))
    threads = config.threads or max(1, int(cores))

    own = {"ray": not in_process, "learners": learners, "actors": actors, "threads": threads}
    advance = partial(_advance, config.as_dict() | own, Path.cwd())
    rungs = sorted({math.ceil((config.steps or DEFAULT_STEPS) / part) for part in (4, 2, 1)})
    if in_process and len(cluster) == 1:
        return TrialSpec(advance, rungs, at_once, min(threads, cpus // at_once), int(gpus > 0))
    return TrialSpec(advance, rungs, at_once)


def _advance(shared: dict[str, Any], cwd: Path, folder: Path, own: Point, step: int) -> RungResult:
    run = Run(folder)
    with chdir(cwd):  # A user's reward may be imported from where the command was given.
        leave_private_home()
        _train("bpot", run, with_ranking_rewards(shared | own), until=step)
    if not run.checkpoints.best_merit():
        raise Failure("No validation gave a finite perplexity.")
    best = Manifest.read(run.model).metrics
    ranking = [f"valid/reward/{name}" for name in RANKING[run.config().follows_outlines]]
    shown, merit = (*ranking, "valid/ppl", "valid/faithfulness"), run.checkpoints.best_merit()
    metrics = {name: best[name] for name in shown if name in best}
    if ranking[0] not in best:
        return RungResult(step=step, score=score_of(merit), metrics=metrics)
    # A swept key may weigh a trial's rewards, so its own total cannot rank it.
    score = sum(map(best.__getitem__, ranking)) + 100 * sum(merit[:-1])
    return RungResult(step=step, score=score, metrics=metrics)


def with_ranking_rewards(settings: dict[str, Any]) -> dict[str, Any]:
    """Those that rank the trials of `grpo` get weight 0, unless they are among their rewards."""
    config = configure(settings)
    if config.objective != "grpo" or config.rewards is None:
        return settings
    keys = [entry.key for entry in config.reward_entries]
    lacking = [name for name in RANKING[config.follows_outlines] if name not in keys]
    extra = [*config.as_dict()["extra_rewards"], *({"name": k, "weight": 0} for k in lacking)]
    return settings | {"extra_rewards": extra} if lacking else settings


def score_of(merit: tuple[float, ...]) -> float:
    """One number that ranks trials in the same order as a run ranks its checkpoints."""
    *faithfulness, minus_perplexity = merit
    shortfall = sum(FAITHFUL_ENOUGH - value for value in faithfulness)
    return -math.log(-minus_perplexity) - 1e8 * shortfall


def _train(kind: Kind, run: Run, settings: dict[str, Any], **options: Any) -> None:
    """Start the run, or resume it if it has begun. `options` are those of `LaunchOptions`."""
    if not run.has_begun:
        shutil.rmtree(run.folder, ignore_errors=True)  # What a killed start left.
    options |= {"out": run.folder, "recipe": "", "resume": run.has_begun, "is_stage": True}
    launch(LaunchOptions(kind, settings, **options))
