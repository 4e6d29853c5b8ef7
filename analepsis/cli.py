"""The `analepsis` command. The packages define the commands, and import little until one runs."""

from collections.abc import Callable

import typer

import cluster.commands
import planners.commands
import rl.commands
import serve.commands
import stories.commands
import stories.human_eval.commands
import tune.commands
from analepsis.doctor import doctor
from basics.terminal import run_command
from cluster.commands import with_s3_inputs

app = typer.Typer(
    help="Train story writers that plan first and write second.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
# The training commands and the server keep their URIs, and so read them themselves.
COMMANDS: dict[str, Callable[..., None]] = {
    "demo": with_s3_inputs(rl.commands.demo),
    "annotate": with_s3_inputs(stories.commands.annotate),
    "prepare": with_s3_inputs(cluster.commands.prepare, writes_to_s3=True),
    "train": rl.commands.train,
    "pretrain": rl.commands.pretrain,
    "graphplan": rl.commands.graphplan,
    "tune": tune.commands.tune,
    "generate": with_s3_inputs(planners.commands.generate),
    "next": with_s3_inputs(planners.commands.next_phrases),
    "graph": with_s3_inputs(planners.commands.graph),
    "order": with_s3_inputs(planners.commands.order),
    "evaluate": with_s3_inputs(rl.commands.evaluate),
    "compare": with_s3_inputs(rl.commands.compare),
    "score": with_s3_inputs(planners.commands.score),
    "rate": with_s3_inputs(planners.commands.rate),
    "fit-critic": with_s3_inputs(planners.commands.fit_critic),
    "report": with_s3_inputs(rl.commands.report),
    "sheet": with_s3_inputs(stories.human_eval.commands.sheet),
    "tally": with_s3_inputs(stories.human_eval.commands.tally),
    "serve": serve.commands.serve,
    "export": with_s3_inputs(planners.commands.export),
    "push": with_s3_inputs(serve.commands.push),
    "train-order": with_s3_inputs(stories.commands.train_order),
    "setup": rl.commands.setup,
    "doctor": doctor,
}
for name, command in COMMANDS.items():
    app.command(name)(command)


def main() -> None:
    run_command(app)
