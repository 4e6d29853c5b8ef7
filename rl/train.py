"""Train BPOT: `python rl/train.py`, or `ray job submit -- python rl/train.py`.

The same as `analepsis train`. docs/architecture.md follows one step through the code, starting
from `Trainer.step` in `rl/trainer/trainer.py`.
"""

import sys
from pathlib import Path

if __name__ == "__main__":
    # The code around this file wins over an installed copy, here and on Ray's workers.
    sys.path[0] = str(Path(__file__).resolve().parent.parent)

    from basics.terminal import run_alone
    from rl.commands import train

    run_alone(train)
