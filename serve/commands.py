"""The command that serves models. It imports what it needs when it runs."""

from pathlib import Path
from typing import Annotated

import typer

from planners.commands.generate import Precision


def serve(
    models: Annotated[
        list[str], typer.Argument(metavar="MODEL...", help="Model folders, or NAME=FOLDER.")
    ],
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="Port 0 takes any free port.")] = 8000,
    browse: Annotated[bool, typer.Option("--open", help="Open the playground.")] = False,
    allow_no_key: Annotated[
        bool,
        typer.Option("--allow-no-key", help="Listen beyond loopback with no ANALEPSIS_API_KEY."),
    ] = False,
    cors: Annotated[
        list[str] | None, typer.Option(metavar="ORIGIN", help="Allow pages from there; repeatable.")
    ] = None,
    deadline: Annotated[float, typer.Option(help="The seconds that a request may take.")] = 120,
    queue: Annotated[int, typer.Option(help="How many requests may wait for a planner.")] = 64,
    device: Annotated[str, typer.Option(help="auto, cpu or cuda.")] = "auto",
    precision: Precision = "auto",
    log: Annotated[Path | None, typer.Option(metavar="FILE", show_default="in the cache")] = None,
) -> None:
    """Serve models over HTTP, with a playground for writers."""
    from basics.files import cache_folder
    from serve.server import run_server

    origins = [origin.rstrip("/") for origin in cors or ()]
    args = {"models": models, "allow_no_key": allow_no_key, "cors": origins}
    limits = {"deadline": deadline, "queue": queue, "device": device, "precision": precision}
    run_server(args | limits, host, port, log or cache_folder() / f"serve-{port}.log", browse)
