"""Packages from conda-forge, through whichever of micromamba, mamba and conda is on the path."""

import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

from basics.errors import UserError

INSTALLERS = ("micromamba", "mamba", "conda")


def create(prefix: Path, *arguments: str) -> None:
    """Make an environment at `prefix` from conda-forge, whatever channels the user has set."""
    installer = next(filter(None, map(shutil.which, INSTALLERS)), None)
    if installer is None:
        raise UserError("none of micromamba, mamba and conda is on the path")
    channel = ("--override-channels", "--channel", "conda-forge")
    run([installer, "create", "--yes", "--prefix", prefix, *channel, *arguments])


def run(command: Sequence[str | Path]) -> None:
    """Run an installer in silence, and quote its last lines if it fails."""
    result = subprocess.run(
        command,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
    )
    if result.returncode:
        last_lines = "\n".join(result.stdout.strip().splitlines()[-5:])
        raise UserError(f"{Path(command[0]).name} failed:\n{last_lines}")
