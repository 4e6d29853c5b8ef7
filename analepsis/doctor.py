"""`analepsis doctor`, which checks an installation and its cluster, and says what to mend."""

import platform
import shutil
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from importlib import metadata
from pathlib import Path

from basics.errors import Failure, UserError
from basics.files import cache_folder
from cluster.connection import connect, output_location

SHOWN_VERSIONS = ("torch", "transformers", "ray")
LEAST_GIGABYTES = 2

Check = tuple[str, Callable[[], str]]
"""A name, and a function that describes what it found or raises an error that has the fix."""


def doctor() -> None:
    """Check the versions, the GPUs, the cluster, the storage and the models."""
    failed = []
    for name, check in _checks():
        try:
            print(f"ok      {name}: {check()}", flush=True)
        except (UserError, Failure) as error:
            print(f"FAILED  {name}: {error}", flush=True)
            failed.append(name)
    if failed:
        raise Failure(f"These checks failed: {', '.join(failed)}.")


def _checks() -> Iterator[Check]:
    yield "versions", _versions
    yield "runs", lambda: _storage(output_location("runs", is_default=True))
    yield "cache", lambda: _storage(cache_folder())
    yield "models", _models
    try:
        yield from _cluster_checks()
    except (UserError, Failure) as error:
        yield "cluster", partial(_told, error)


def _versions() -> str:
    from packaging.requirements import Requirement

    for needed in map(Requirement, metadata.requires("analepsis") or ()):
        if needed.marker is None or needed.marker.evaluate({"extra": ""}):
            found = next((each.version for each in metadata.distributions(name=needed.name)), None)
            if found is None or not needed.specifier.contains(found, prereleases=True):
                raise Failure(
                    f"{needed.name}{needed.specifier} is needed, and {found or 'none'} is "
                    "installed. Run `make install`, or install Analepsis again with pip."
                )
    shown = (f"{name} {metadata.version(name)}" for name in SHOWN_VERSIONS)
    return ", ".join([f"Python {platform.python_version()}", *shown])


def _storage(place: Path | str) -> str:
    from cluster.storage import Prefix

    if isinstance(place, str):
        Prefix(place).check_writable()
        return f"{place} can be written to"
    folder = next(each for each in (place, *place.parents) if each.exists())
    try:
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        problem = f"Cannot write to {folder}: {error.strerror}."
        raise Failure(f"{problem} Choose a folder that you own.") from error
    if (free := shutil.disk_usage(folder).free / 1e9) < LEAST_GIGABYTES:
        raise Failure(f"{place} has only {free:.1f} GB free. Make room, or choose another disk.")
    return f"{place} has {free:.0f} GB free"


def _models() -> str:
    from planners.critic.weights import CriticWeights
    from planners.loading import load
    from planners.models.backbones import load_backbone
    from stories.annotation import parser

    try:
        parser.load()
        load_backbone(CriticWeights.read().reader)
        load("starter-sft", "cpu", "fp32")
    except UserError as error:
        raise Failure(f"{error} Run `analepsis setup models` where there is a network.") from error
    return "the parser, the critic and starter-sft load"


def _cluster_checks() -> list[Check]:
    """These are all run before any is shown, since Ray's output goes to a log meanwhile."""
    with tempfile.NamedTemporaryFile() as log, connect(Path(log.name)):
        from cluster.checks import on_each_node
        from rl.runs.provenance import code_hash

        nodes = on_each_node(partial(_outcome, partial(_node, code_hash())))
        outcomes = {f"node {name}": outcome for name, outcome in nodes.items()}
        outcomes["all-reduce"] = _outcome(_all_reduce)
    return [(name, partial(_told, outcome)) for name, outcome in outcomes.items()]


def _node(code: str) -> str:
    from basics.gpus import driver_problem, installed_gpus, library_problem
    from rl.runs.provenance import code_hash

    if code_hash() != code:
        raise Failure("It has other code than this machine. Run `ray up` again.")
    gpus = installed_gpus()
    if problem := driver_problem() or (gpus and library_problem()):
        raise Failure(problem)
    if not gpus:
        return "no NVIDIA GPU"
    listed = ", ".join(f"{gpu.name} ({gpu.gigabytes:.0f} GB)" for gpu in gpus)
    return f"{listed}; driver {gpus[0].driver}"


def _all_reduce() -> str:
    from cluster.capacity import nodes
    from cluster.checks import check_all_reduce
    from cluster.placement import Role

    gpus = int(sum(node.gpus for node in nodes()))
    check_all_reduce(Role(gpus or 2, min(gpus, 1), threads=1))
    return f"{gpus} GPUs agree, through NCCL" if gpus else "two CPU workers agree, through gloo"


def _outcome(check: Callable[[], str]) -> str | Exception:
    try:
        return check()
    except (UserError, Failure) as error:
        return error


def _told(outcome: str | Exception) -> str:
    if isinstance(outcome, Exception):
        raise outcome
    return outcome
