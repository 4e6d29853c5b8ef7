"""The `analepsis` command. The packages define the commands, and import little until one runs."""

from collections.abc import Callable

import typer

import cluster.commands
import planners.commands
import rl.commands
import serve.commands
import stories.commands
from stories.terminal import run_command

app = typer.Typer(
    help="Train story writers that plan first and write second.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
COMMANDS: dict[str, Callable[..., None]] = {
    "demo": rl.commands.demo,
    "annotate": stories.commands.annotate,
    "prepare": cluster.commands.prepare,
    "train": rl.commands.train,
    "pretrain": rl.commands.pretrain,
    "graphplan": rl.commands.graphplan,
    "generate": planners.commands.generate,
    "next": planners.commands.next_phrases,
    "graph": planners.commands.graph,
    "order": planners.commands.order,
    "evaluate": rl.commands.evaluate,
    "score": stories.commands.score,
    "report": rl.commands.report,
    "serve": serve.commands.serve,
    "train-order": stories.commands.train_order,
    "setup": rl.commands.setup,
}
for name, command in COMMANDS.items():
    app.command(name)(command)


def main() -> None:
    run_command(app)
