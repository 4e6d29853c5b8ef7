"""What commands show: messages and progress on standard error, and how a command ends."""

import gc
import io
import os
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from datetime import timedelta
from pathlib import Path

import typer
from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn

from basics.errors import Failure, UserError


class _Console(Console):
    """A closed terminal, a broken pipe or a log on a full disk loses messages, and never work."""

    def _write_buffer(self) -> None:
        try:
            super()._write_buffer()
        except OSError:
            self._buffer.clear()


# Markup and emoji codes are off, because messages quote users' text.
console = _Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)

PLAIN_PROGRESS_SECONDS = 20


def say(message: str) -> None:
    console.print(message)


def warn(message: str) -> None:
    console.print(f"Warning: {message}", style="yellow")


def format_table(header: Sequence[str], rows: Sequence[Sequence[str]], labels: int = 1) -> str:
    """Align the first `labels` columns left and the others right. No rows give no table."""
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    specs = [f"{'<' if at < labels else '>'}{width}" for at, width in enumerate(widths)]
    return "\n".join("  ".join(map(format, row, specs)) for row in [header, *rows]) if rows else ""


def run_command(command: Callable[[], object]) -> None:
    """Run a command line, ending with one message instead of a traceback where we know why."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="replace")  # Whatever the locale.
    try:
        command()
    except (UserError, Failure, OSError) as error:
        console.print(f"Error: {error}", style="red")
        sys.exit(1 if isinstance(error, Failure) else 2)


def run_alone(command: Callable[..., None]) -> None:
    """Run one command as a script's whole command line."""
    app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
    app.command()(command)
    run_command(app)


@contextmanager
def progress(total: float, done: float = 0) -> Iterator[Callable[[float, str], None]]:
    """Yield `show(done, text)`: a bar on a terminal, and a line now and then in a log."""
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TimeRemainingColumn()
    bar = Progress(
        *columns,
        console=console,
        disable=not console.is_terminal,
        redirect_stdout=False,
        redirect_stderr=False,
        speed_estimate_period=600,
    )
    task = bar.add_task("starting", total=total, completed=int(done))
    printed = float("-inf")

    def show(done: float, text: str) -> None:
        nonlocal printed
        bar.update(task, completed=done, description=text)
        if bar.disable and (done >= total or time.monotonic() > printed + PLAIN_PROGRESS_SECONDS):
            left = bar.tasks[0].time_remaining
            say(f"{text}, about {timedelta(seconds=left)} left" if left else text)
            printed = time.monotonic()

    with bar:
        yield show


@contextmanager
def redirect_output(log: Path) -> Iterator[None]:
    """Send all that libraries print to `log`, while `console` stays on the terminal.

    The file descriptors themselves are moved, since much of it comes from C++ and child processes.
    """

    def flush() -> None:
        for stream in (sys.stdout, sys.stderr):
            with suppress(OSError):
                stream.flush()

    with ExitStack() as undo:
        flush()
        if console.file is sys.__stderr__:
            # With no buffer, closing it has nothing to write to a terminal that may be gone.
            terminal = io.TextIOWrapper(io.FileIO(os.dup(2), "w"), errors="replace")
            console.file = undo.enter_context(terminal)
            undo.callback(setattr, console, "file", None)
        file = undo.enter_context(log.open("a"))
        for descriptor in (1, 2):
            original = os.dup(descriptor)
            undo.callback(os.close, original)
            undo.callback(os.dup2, original, descriptor)
            os.dup2(file.fileno(), descriptor)
        undo.callback(flush)
        yield


@contextmanager
def starting_up() -> Iterator[None]:
    """A block that imports and loads. Looking for garbage would take a fifth of its time."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
