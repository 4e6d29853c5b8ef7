"""Run a command and print its wall time and the peak memory of all its processes together.

    python experiments/footprint.py analepsis prepare rocstories.csv --out data/roc

Memory is the sum of proportional set sizes, so shared pages count once. Linux only.
"""

import subprocess
import sys
import time
from contextlib import suppress

import psutil

SAMPLE_SECONDS = 2


def main(command: list[str]) -> int:
    started, peak = time.monotonic(), 0
    process = psutil.Popen(command)
    while process.poll() is None:
        with suppress(psutil.Error):
            family = [process, *process.children(recursive=True)]
            peak = max(peak, sum(member.memory_full_info().pss for member in family))
        with suppress(psutil.TimeoutExpired, subprocess.TimeoutExpired):
            process.wait(SAMPLE_SECONDS)
    print(f"{time.monotonic() - started:.0f} s, peak {peak / 1e9:.2f} GB", file=sys.stderr)
    return process.returncode


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
