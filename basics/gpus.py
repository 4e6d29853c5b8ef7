"""This machine's NVIDIA GPUs, and why torch may be unable to use them."""

import os
import subprocess
from pathlib import Path
from typing import NamedTuple

import torch

from basics.errors import UserError

LEAST_DRIVERS = {"12": 525, "13": 580}
"""The oldest driver for each major version of CUDA."""
BUNDLED_LIBRARIES = ("libcublas", "libcudnn", "libnccl")


class Gpu(NamedTuple):
    name: str
    gigabytes: float
    driver: str


def installed_gpus() -> list[Gpu]:
    """As the driver lists them. Asking torch would make a CUDA context, or fail without a cause."""
    rows = (line.rsplit(", ", 2) for line in _listing().splitlines() if line.count(", ") >= 2)
    # A GPU that shares the host's memory gives its size as "[N/A]".
    return [Gpu(name, int(mb) / 1024 if mb.isdigit() else 0, driver) for name, mb, driver in rows]


def driver_problem() -> str | None:
    """Why this build of torch cannot work with the installed GPUs, and the fix."""
    if not (gpus := installed_gpus()):
        # Other failures are what a GPU image says on a machine that has no GPU.
        is_stale = "version mismatch" in _listing()
        return (
            "NVIDIA's driver was updated while in use. Restart the machine." if is_stale else None
        )
    if torch.version.cuda is None:
        return "This torch was built without CUDA. Install torch's CUDA build."
    least = LEAST_DRIVERS.get(torch.version.cuda.split(".")[0], 0)
    if int(gpus[0].driver.split(".")[0]) < least:
        return (
            f"NVIDIA's driver is {gpus[0].driver}, and torch's CUDA {torch.version.cuda} needs "
            f"{least} or later. Update the driver, or install a torch built for an older CUDA."
        )
    return None


def _listing() -> str:
    query = ["--query-gpu=name,memory.total,driver_version", "--format=csv,noheader,nounits"]
    try:
        command = ["nvidia-smi", *query]
        return subprocess.run(command, capture_output=True, text=True, timeout=30).stdout
    except (OSError, subprocess.TimeoutExpired):
        return ""


def library_problem() -> str | None:
    """Libraries on `LD_LIBRARY_PATH` are loaded before those that torch's wheels bring."""
    folders = filter(None, os.environ.get("LD_LIBRARY_PATH", "").split(os.pathsep))
    for folder in map(Path, folders):
        found = [name for name in BUNDLED_LIBRARIES if any(folder.glob(f"{name}.so*"))]
        if found and "site-packages" not in folder.parts:
            return (
                f"{found[0]} in {folder} hides the one that torch brings, and may not suit it. "
                "Take that folder out of LD_LIBRARY_PATH."
            )
    return None


def why_unusable() -> str:
    """For a process that should have a GPU, and in which torch finds none."""
    return (
        driver_problem()
        or library_problem()
        or "torch finds no driver. In a container, LD_LIBRARY_PATH must have the folder of "
        "libcuda.so.1, such as /usr/local/nvidia/lib64."
    )


def require_gpu() -> None:
    """For a worker that Ray has given a GPU, which must not use the CPU in silence."""
    if not torch.cuda.is_available():
        raise UserError(f"This node has a GPU that torch cannot use. {why_unusable()}")
