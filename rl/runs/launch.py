"""From a command's arguments to a finished run: every check first, then the learners."""

import shutil
from collections.abc import Mapping
from contextlib import ExitStack
from importlib import import_module
from pathlib import Path
from typing import Any

from basics.errors import UserError
from basics.terminal import say
from cluster.connection import connect
from cluster.mapping import map_on_cluster
from cluster.mirror import mirrored
from cluster.storage import as_uri
from planners.models.manifest import Kind
from rl import paths as inputs
from rl.config import Config
from rl.runs import resume as folders
from rl.runs.folder import Run
from rl.runs.provenance import describe_code
from stories import sample
from stories.annotation import Annotator
from stories.corpus import Corpus, fingerprint, is_prepared
from stories.preparation import Gathered, Sources, gather, given_parts
from stories.report import refuse_wrong_annotations


def train(
    data: str | Path | None = None,
    out: str | Path | None = None,
    recipe: str | Path | None = None,
    resume: bool = False,
    dry_run: bool = False,
    **overrides: Any,
) -> Path | str:
    """Train BPOT, and return the run folder, which `analepsis.load` opens.

    Args:
        data: A prepared folder or a raw corpus; without it, the bundled sample.
        out: The run folder; without it, a new one. An `s3://` URI comes back as it is.
        recipe: A bundled recipe's name, or a YAML file.
        resume: Continue the run in `out` from its last checkpoint.
        dry_run: Check everything and print the settings, without training.
        overrides: Configuration keys, which win over the recipe's.
    """
    return launch(
        "bpot", out, recipe, resume, dry_run, overrides | ({"data": data} if data else {})
    )


def graphplan(
    data: str | Path | None = None,
    out: str | Path | None = None,
    recipe: str | Path | None = None,
    resume: bool = False,
    dry_run: bool = False,
    **overrides: Any,
) -> Path | str:
    """Build GraphPlan and train its writer. Takes what `train` does, and `writer={...}`."""
    overrides |= {"data": data} if data else {}
    return launch("graphplan", out, recipe, resume, dry_run, overrides)


def pretrain(
    data: str | Path | None = None,
    out: str | Path | None = None,
    recipe: str | Path | None = None,
    resume: bool = False,
    dry_run: bool = False,
    **overrides: Any,
) -> Path | str:
    """Pretrain BPOT's sketch model, for `train(init=...)`. Takes what `train` does."""
    overrides |= {"data": data} if data else {}
    return launch("pretrained", out, recipe, resume, dry_run, overrides)


def launch(
    kind: Kind,
    out: str | Path | None,
    recipe: str | Path | None,
    resume: bool,
    dry_run: bool,
    overrides: Mapping[str, Any],
    until: int | None = None,
    within: str | None = None,
) -> Path | str:
    """With `until`, the run pauses at that step. `within` names what it is a stage of."""
    place = folders.destination(out, resume)
    with ExitStack() as stack:
        run = Run(stack.enter_context(mirrored(place, resume, dry_run)), as_uri(place))
        asked = folders.choose(kind, run, recipe, resume, overrides)
        config = inputs.downloaded(asked)
        gathered = read_data(config, run, stack, bare_events=kind == "pretrained")
        pretrains = kind == "bpot" and config.pretraining.first and config.init is None
        if pretrains and config.pretraining.data and not run.pretraining.has_begun:
            own_data = config.model_copy(update={"data": config.pretraining.data, "columns": None})
            read_data(own_data, run.pretraining, stack, bare_events=True)
        # torch takes seconds to import, so the checks that can do without it come first.
        from rl.runs import placement as sizing
        from rl.runs import workers as fitting

        method = import_module("rl.tasks." + kind.replace("pretrained", "pretraining")).METHOD
        config = method.check(config)
        log = stack.enter_context(folders.claim(run, dry_run))
        learns = kind != "graphplan" or config.writer.steps != 0
        spread = config.ray and gathered is not None and gathered.is_worth_spreading
        if spread or (config.ray and learns):
            stack.enter_context(connect(log))
        placement = sizing.place_run(config) if learns else None
        facts = run.facts() if resume else {"kind": kind, "data": _fingerprint(config)}
        say(f"Data: {asked.data or 'the bundled sample'} (hash {facts['data']}).")
        say(f"Code: {describe_code()}.")
        if placement:
            say(f"{placement}.")
            config = config.where_unset(
                learners=placement.learners.count, actors=placement.actors.count
            )
        if not dry_run:
            if gathered:
                report = gathered.write(run.data, Annotator(), map_on_cluster if spread else map)
                say(report.summary())
            corpus = Corpus(run.data if run.data.exists() else Path(str(config.data)))
            # Settling can take minutes. Cut short by anything but a mistake, it can be resumed.
            with run.beginning(config, facts):
                settled, manifest = method.settle(config, run, corpus)
            # Until pretraining is done the run keeps its settings as asked: `steps` may be open.
            init = _pretrained(config, run, corpus) if pretrains else config.init
            run.write_config(settled)
            config = settled.model_copy(update={"init": init})
            if placement:
                job = fitting.Job(
                    method, config, run, corpus.folder, manifest, placement, until, within
                )
                fitting.fit(job)
    if dry_run:  # Only now is standard output the terminal's again.
        print(f"# {placement}.\n" * bool(placement) + inputs.as_given(config).to_yaml(), end="")
    return place


def _pretrained(config: Config, run: Run, corpus: Corpus) -> str:
    """The pretrained model that a run starts from, made or finished now if need be."""
    first = run.pretraining
    if not first.is_finished:
        say("Pretraining first.")
        if not first.has_begun:
            shutil.rmtree(first.folder, ignore_errors=True)  # What a killed start left.
        own: dict[str, Any] = {
            "data": corpus.folder,
            "columns": None,
            "graph": None,
            "extra_rewards": [],
        }
        launch(
            "pretrained",
            first.folder,
            "",
            first.has_begun,
            False,
            inputs.as_given(config).as_dict() | own,
            within=str(run),
        )
    return str(first.model)


def read_data(config: Config, run: Run, stack: ExitStack, bare_events: bool) -> Gathered | None:
    """Check the data, and read it if it still has to be prepared."""
    path = Path(config.data) if config.data else None
    if run.has_begun:
        # The run's own prepared copy is enough, where the raw file is gone or is our sample.
        own_copy = run.data.exists() and inputs.as_given(config).data == run.config().data
        if not (own_copy and (path is None or not path.exists())):
            if path and not path.exists():
                raise UserError(f"{path} does not exist. Give the run's data with --data.")
            if _fingerprint(config) != run.facts()["data"]:
                raise UserError(
                    f"{inputs.as_given(config).data or 'The sample'} is not the data that {run} "
                    f"was trained on: its hash is {_fingerprint(config)}, not "
                    f"{run.facts()['data']}. To go on with other data, start a new run with "
                    f"init={run}/model."
                )
        return None
    if path and is_prepared(path):
        _ = Corpus(path).train
        return None

    files = [path] if path else sample.files()
    sources = Sources(
        files,
        given_parts(path) if path else {},
        config.columns,
        max_words=config.max_words,
        bare_events=bare_events,
    )
    gathered = stack.enter_context(gather(sources))
    refuse_wrong_annotations(gathered.report.dropped)
    if gathered.needs_annotation:
        Annotator().check()
    return gathered


def _fingerprint(config: Config) -> str:
    if config.data is None:
        return fingerprint(sample.files())
    path = Path(config.data)
    return Corpus(path).fingerprint if is_prepared(path) else fingerprint([path])
