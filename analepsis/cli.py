"""The `analepsis` command. The packages define the commands, and import little until one runs."""

import typer

import cluster.commands
import planners.commands
import rl.commands
import stories.commands
from stories.terminal import run_command

app = typer.Typer(
    help="Train story writers that plan first and write second.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command in (
    rl.commands.demo,
    stories.commands.annotate,
    cluster.commands.prepare,
    rl.commands.train,
    planners.commands.generate,
    stories.commands.train_order,
    rl.commands.setup,
):
    app.command()(command)


def main() -> None:
    run_command(app)
