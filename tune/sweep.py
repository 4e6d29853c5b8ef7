"""Sweep β, η and λ: `python tune/sweep.py`, the same as `analepsis tune`."""

import sys
from pathlib import Path

if __name__ == "__main__":
    # The code around this file wins over an installed copy, here and on Ray's workers.
    sys.path[0] = str(Path(__file__).resolve().parent.parent)

    from basics.terminal import run_alone
    from tune.commands import tune

    run_alone(tune)
