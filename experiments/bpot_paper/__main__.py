"""BPOT's experiments. Run one again with the same --work, and it goes on where it stopped.

PLANNER is built from DATA by `analepsis graphplan`. `guidance` takes a BPOT model trained on DATA.
"""

import argparse
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from basics.errors import UserError
from basics.terminal import run_command
from experiments.bpot_paper import guidance, objectives
from experiments.bpot_paper.runs import Runs
from experiments.bpot_paper.sizes import SIZES
from experiments.options import common_options, open_corpus
from experiments.work import Work
from planners.graphplan.pipeline import PLANNER
from planners.models.manifest import Manifest, find_model
from stories.corpus import fingerprint, part_file

PROGRAM = "python -m experiments.bpot_paper"


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(PROGRAM, description=__doc__)
    parser.add_argument("experiment", choices=["objectives", "guidance"])
    parser.add_argument("--model", type=Path, metavar="BPOT")
    given = common_options(parser, SIZES).parse_args(argv)
    name, size, corpus = given.experiment, SIZES[given.size], open_corpus(given.data)
    planner, work = find_model(given.planner).resolve(), Work(given.work.resolve() / name)
    Manifest.read(planner, kind="graphplan")
    command = f"{PROGRAM} {name} --data DATA --planner MODEL --work DIR --size {given.size}"
    inputs = [part_file(given.data, part) for part in ("train", "test")] + [planner / PLANNER]
    if name == "objectives":
        run, sizes = (
            partial(objectives.run, Runs(corpus, size, work), planner),
            size.model_dump(exclude={"openings"}),
        )
    elif given.model:
        inputs.append(model := find_model(given.model))
        run = partial(guidance.run, model, planner, corpus.test[: size.openings], work)
        command, sizes = f"{command} --model BPOT", {"openings": size.openings}
    else:
        raise UserError("guidance needs --model BPOT, a model from `analepsis train`.")
    work.claim({"size": sizes, "inputs": fingerprint(inputs)})
    work.report(run, command, {"name": given.size, **sizes}, given.results / f"bpot_{name}.json")


if __name__ == "__main__":
    run_command(main)
