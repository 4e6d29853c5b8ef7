"""The peak memory of RL runs, against what `--dry-run` says of them."""

import io
import re
import tempfile
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

from benchmarks.grpo import KL, Job, our_settings, our_steps
from benchmarks.materials import Materials
from benchmarks.measuring import Result, in_own_process, result
from rl.api import train

SMALL = Job(KL, steps=1, prompts=1, max_tokens=100)
JOBS = {
    "135M": SMALL,
    "135M, 10 times the batch": SMALL._replace(prompts=10),
    "135M, 10 times the length": SMALL._replace(max_tokens=1000),
    "360M": SMALL._replace(prompts=2, model="HuggingFaceTB/SmolLM2-360M-Instruct"),
    "1.7B": SMALL._replace(model="HuggingFaceTB/SmolLM2-1.7B-Instruct"),
    "135M on Ray": SMALL._replace(prompts=2),
}
RAMBLING = 2.0
"""At this temperature, a reply runs on to its limit."""


def memory(_: Materials) -> Result:
    found = {}
    for name, job in JOBS.items():
        settings = {"ray": "Ray" in name, "temperature": RAMBLING}
        [(tokens, _)], peak = in_own_process(our_steps, job, **settings)
        found[name] = result(
            "GB estimated, of measured", estimate(job, settings), peak, tokens=tokens
        )
    return found


def estimate(job: Job, settings: dict[str, Any]) -> float:
    with tempfile.TemporaryDirectory() as data, redirect_stdout(io.StringIO()) as printed:
        train(dry_run=True, **our_settings(job, Path(data)) | settings)
    return float(re.findall(r"(\S+) GB at most", printed.getvalue())[0])
