"""Which code is running."""

import hashlib
import subprocess
from contextlib import suppress
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PACKAGES = ("basics", "cluster", "planners", "rl", "stories")


def code_hash() -> str:
    """Of the source that training runs, so that two nodes can tell whether they have the same."""
    digest = hashlib.sha256()
    for file in sorted(file for package in PACKAGES for file in (ROOT / package).rglob("*.py")):
        digest.update(file.read_bytes())
    return digest.hexdigest()[:12]


def describe_code() -> str:
    facts = [f"hash {code_hash()}"]
    if (ROOT / ".git").exists():
        with suppress(OSError, subprocess.SubprocessError):
            command = ["git", "-C", str(ROOT), "describe", "--always", "--dirty"]
            commit = subprocess.check_output(command, text=True, stderr=subprocess.DEVNULL)
            facts.append(f"commit {commit.strip()}")
    return f"{ROOT} ({', '.join(facts)})"
