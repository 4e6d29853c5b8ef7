"""The commands that serve, publish and export models. Each imports what it needs when it runs."""

from pathlib import Path
from typing import Annotated, cast

import typer

from basics.errors import UserError, excerpt
from basics.terminal import say
from planners.commands.generate import Precision


def serve(
    models: Annotated[
        list[str], typer.Argument(metavar="MODEL...", help="Names, folders or URIs, or NAME=MODEL.")
    ],
    endpoint: Annotated[
        str | None,
        typer.Option(metavar="URL", help="The OpenAI-compatible API that has the first MODEL."),
    ] = None,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="Port 0 takes any free port.")] = 8000,
    browse: Annotated[bool, typer.Option("--open", help="Open the playground.")] = False,
    allow_no_key: Annotated[
        bool,
        typer.Option("--allow-no-key", help="Listen beyond loopback with no ANALEPSIS_API_KEY."),
    ] = False,
    allow_host: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="With no key, answer to this name too; repeatable."),
    ] = None,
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
    args: dict[str, object] = {"models": models, "allow_no_key": allow_no_key, "cors": origins}
    args |= {"allow_hosts": allow_host or [], "endpoint": endpoint}
    limits = {"deadline": deadline, "queue": queue, "device": device, "precision": precision}
    run_server(args | limits, host, port, log or cache_folder() / f"serve-{port}.log", browse)


def push(
    model: Annotated[Path, typer.Argument(help="A model folder, or the run that holds it.")],
    repo: Annotated[str, typer.Argument(help="The repository, as owner/name.")],
    private: Annotated[
        bool | None,
        typer.Option(
            "--private/--public",
            help="Upload only to such a repository.",
            show_default="a new one is private",
        ),
    ] = None,
    card: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Upload this card, not a generated one.")
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Print the generated card, and upload nothing.")
    ] = False,
) -> None:
    """Upload a model and its card to the Hugging Face Hub."""
    from cluster.hub import CARD, hub_model
    from planners.models.manifest import find_model
    from serve.publishing import files_to_push, model_files

    target = hub_model(repo if repo.startswith("hf:") else f"hf://{repo}")
    if target is None or target.revision:
        raise UserError(f"The repository must be like owner/name, not {excerpt(repo)}.")
    if card and not card.is_file():
        raise UserError(f"--card takes a Markdown file, and {card} is not one.")
    files = files_to_push(find_model(model), target.repo)
    if dry_run:
        print(cast(bytes, files[CARD]).decode(), end="")
        return
    files |= {CARD: card} if card else {}
    pushed = target.upload(files, model_files, private)
    say(f"Uploaded {len(files)} files. This version will always be {pushed.uri}")
    print(target.uri)


def export(
    model: Annotated[Path, typer.Argument(help="A model folder, or the run that holds it.")],
    out: Annotated[Path, typer.Option(metavar="MODEL", help="The folder to write.")],
    merged: Annotated[
        bool | None,
        typer.Option(
            "--merged/--adapter",
            help="Merge each adapter into its base model, or keep it.",
            show_default="merged for a chat model",
        ),
    ] = None,
    half: Annotated[bool, typer.Option("--half", help="Store the weights in 16 bits.")] = False,
    strength: Annotated[
        float, typer.Option(min=0, max=1, help="The share of what an adapter learned to keep.")
    ] = 1.0,
) -> None:
    """Copy a model out of its run. A chat model's copy also runs in transformers and Ollama."""
    from basics.files import check_vacant
    from planners.models.manifest import Manifest, find_model

    source = find_model(model).absolute()
    manifest = Manifest.read(source)
    check_vacant(out)

    from serve.exporting import export_model

    merged = manifest.prompt_format == "chat" if merged is None else merged
    export_model(source, manifest, out, merged, half, strength)
    print(out)
