"""The `analepsis` command. The packages define the commands, and import little until one runs."""

from collections.abc import Callable

import typer

import planners.commands
import rl.commands
import rl.preparation
import serve.commands
import stories.commands
import stories.human_eval.commands
import tune.commands
from analepsis.doctor import doctor
from basics.terminal import run_command
from cluster.commands import with_downloads

app = typer.Typer(
    help="Train story writers that plan first and write second.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
# The training commands and the server keep their URIs, and so read them themselves.
COMMANDS: dict[str, Callable[..., None]] = {
    "demo": with_downloads(rl.commands.demo),
    "annotate": with_downloads(stories.commands.annotate),
    "prepare": with_downloads(rl.preparation.prepare, writes_to_s3=True),
    "train": rl.commands.train,
    "pretrain": rl.commands.pretrain,
    "graphplan": rl.commands.graphplan,
    "tune": tune.commands.tune,
    "generate": with_downloads(planners.commands.generate),
    "align": with_downloads(stories.commands.align),
    "next": with_downloads(planners.commands.next_phrases),
    "graph": with_downloads(planners.commands.graph),
    "order": with_downloads(planners.commands.order),
    "evaluate": with_downloads(rl.commands.evaluate),
    "compare": with_downloads(rl.commands.compare),
    "score": with_downloads(planners.commands.score),
    "rate": with_downloads(planners.commands.rate),
    "fit-critic": with_downloads(planners.commands.fit_critic),
    "report": with_downloads(rl.commands.report),
    "sheet": with_downloads(stories.human_eval.commands.sheet),
    "tally": with_downloads(stories.human_eval.commands.tally),
    "serve": serve.commands.serve,
    "export": with_downloads(serve.commands.export),
    "push": with_downloads(serve.commands.push),
    "train-order": with_downloads(stories.commands.train_order),
    "setup": rl.commands.setup,
    "doctor": doctor,
}
for name, command in COMMANDS.items():
    app.command(name)(command)


def main() -> None:
    run_command(app)
