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
from basics.terminal import run_command
from cluster.commands import reading_uris

app = typer.Typer(
    help="Train story writers that plan first and write second.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
# The training commands and the server keep their URIs, and so read them themselves.
COMMANDS: dict[str, Callable[..., None]] = {
    "demo": reading_uris(rl.commands.demo),
    "annotate": reading_uris(stories.commands.annotate),
    "prepare": reading_uris(cluster.commands.prepare, writes_one=True),
    "train": rl.commands.train,
    "pretrain": rl.commands.pretrain,
    "graphplan": rl.commands.graphplan,
    "tune": tune.commands.tune,
    "generate": reading_uris(planners.commands.generate),
    "next": reading_uris(planners.commands.next_phrases),
    "graph": reading_uris(planners.commands.graph),
    "order": reading_uris(planners.commands.order),
    "evaluate": reading_uris(rl.commands.evaluate),
    "score": reading_uris(stories.commands.score),
    "report": reading_uris(rl.commands.report),
    "sheet": reading_uris(stories.human_eval.commands.sheet),
    "tally": reading_uris(stories.human_eval.commands.tally),
    "serve": serve.commands.serve,
    "train-order": reading_uris(stories.commands.train_order),
    "setup": rl.commands.setup,
}
for name, command in COMMANDS.items():
    app.command(name)(command)


def main() -> None:
    run_command(app)
