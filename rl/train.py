"""Train BPOT: `python rl/train.py`, or `ray job submit -- python rl/train.py`.

The same as `analepsis train`. Start reading at `rl/tasks/bpot_loss.py` for the method and at
`rl/trainer/trainer.py` for the loop.
"""

import sys
from pathlib import Path

if __name__ == "__main__":
    # The code around this file wins over an installed copy, here and on Ray's workers.
    sys.path[0] = str(Path(__file__).resolve().parent.parent)

    from basics.terminal import run_alone
    from rl.commands import train

    run_alone(train)
