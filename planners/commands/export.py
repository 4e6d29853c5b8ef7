"""The `export` command, which copies a model into a folder of its own."""

import shutil
from pathlib import Path
from typing import Annotated

import typer

from basics.files import check_vacant, new_folder


def export(
    model: Annotated[Path, typer.Argument(help="A model folder, or the run that holds it.")],
    out: Annotated[Path, typer.Option(metavar="MODEL", help="The folder to write.")],
    merged: Annotated[
        bool, typer.Option("--merged", help="Merge each adapter into its base model.")
    ] = False,
    half: Annotated[bool, typer.Option("--half", help="Store the weights in 16 bits.")] = False,
) -> None:
    """Copy a model out of its run, perhaps with its adapter merged or at half the size."""
    from planners.models.manifest import FILE, Manifest, find_model

    source = find_model(model).absolute()
    manifest = Manifest.read(source)
    check_vacant(out)
    from planners.models import backbones, lora

    with new_folder(out) as folder:
        for part in sorted(source.iterdir()):
            if (part / lora.CONFIG).is_file() or (part / "config.json").is_file():
                network, tokenizer = backbones.load_backbone(str(part))
                network = lora.without_adapter(network, merge=True) if merged else network
                backbones.save_backbone(network, tokenizer, folder / part.name, half)
                manifest = manifest.describing(network)
            elif part.is_dir():
                shutil.copytree(part, folder / part.name)
            elif part.name not in (FILE, "merit.json"):
                shutil.copy(part, folder)
        manifest.write(folder)
    print(out)
