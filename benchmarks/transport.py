"""IPOT on a batch of ragged problems, against the same IPOT on each in turn."""

import torch

from benchmarks.materials import Materials
from benchmarks.measuring import Result, race, result
from rl.transport import ipot

PROBLEMS, LARGEST, REPEATS = 64, 40, 20


def transport(materials: Materials) -> Result:
    chance = torch.Generator().manual_seed(0)
    cost = torch.rand(PROBLEMS, LARGEST, LARGEST, generator=chance).to(materials.device)
    sizes = torch.randint(2, LARGEST + 1, (2, PROBLEMS, 1), generator=chance)
    rows, cols = (torch.arange(LARGEST) < sizes).to(materials.device)
    alone = [
        (cost[None, i, :n, :m].contiguous(), rows[None, i, :n], cols[None, i, :m])
        for i, (n, m) in enumerate(sizes[..., 0].T.tolist())
    ]
    own, other = race(
        materials.runs,
        lambda: [ipot(cost, rows, cols) for _ in range(REPEATS)],
        lambda: [ipot(*problem) for problem in alone * REPEATS],
    )
    return result("problems/s", PROBLEMS * REPEATS / own, PROBLEMS * REPEATS / other)
