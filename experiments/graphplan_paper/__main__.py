"""GraphPlan's experiments. Run one again with the same --work, and it goes on where it stopped.

MODEL is built from DATA by `analepsis graphplan`. `stories` needs its writer, whose size is MODEL's
whatever --size says, and the plans that `plans` left in --work.
"""

import argparse
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from basics.errors import UserError
from basics.terminal import run_command
from experiments.graphplan_paper import cloze, plans, writing
from experiments.graphplan_paper.questions import find_file
from experiments.graphplan_paper.setting import Setting
from experiments.graphplan_paper.sizes import SIZES
from experiments.options import common_options, open_corpus
from experiments.work import Work
from planners.graphplan.pipeline import PLANNER, GraphPlan
from planners.models.backbones import find_device
from planners.models.manifest import Manifest, find_model
from stories.corpus import fingerprint, part_file

PROGRAM = "python -m experiments.graphplan_paper"


def main(argv: Sequence[str] | None = None) -> None:
    arguments = _parser().parse_args(argv)
    name, setting = arguments.experiment, _setting(arguments)
    size = getattr(SIZES[arguments.size], name)
    command = f"{PROGRAM} {name} --data DATA --planner MODEL --work DIR --size {arguments.size}"
    run = {"plans": plans.run, "stories": writing.run, "cloze": cloze.run}[name]
    inputs = [part_file(arguments.data, "test")]
    inputs.append(setting.model_folder if name == "stories" else setting.model_folder / PLANNER)
    if name == "cloze":
        if arguments.cloze is None:
            raise UserError("cloze needs --cloze DIR, the folder of Story Cloze 2016's two files.")
        inputs += [find_file(arguments.cloze, part) for part in ("val", "test")]
        run, command = partial(run, folder=arguments.cloze), f"{command} --cloze STORY_CLOZE"

    setting.work.claim({"size": size.model_dump(), "inputs": fingerprint(inputs)})
    sizes = {"name": arguments.size, **size.model_dump()}
    out = arguments.results / f"graphplan_{name}.json"
    setting.work.report(partial(run, setting, size), command, sizes, out)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(PROGRAM, description=__doc__)
    parser.add_argument("experiment", choices=["plans", "stories", "cloze"])
    parser.add_argument("--cloze", type=Path, metavar="DIR", help="Story Cloze 2016's CSV files")
    return common_options(parser, SIZES)


def _setting(arguments: argparse.Namespace) -> Setting:
    corpus = open_corpus(arguments.data)
    folder = find_model(arguments.planner)
    device = find_device()
    manifest = Manifest.read(folder, kind="graphplan")
    if manifest.data_fingerprint != corpus.fingerprint:
        raise UserError(f"{folder} was not built from {arguments.data}, as the baselines will be.")
    work = Work(arguments.work.resolve() / arguments.experiment)
    return Setting(corpus, GraphPlan(folder, manifest, device), folder, device, work)


if __name__ == "__main__":
    run_command(main)
