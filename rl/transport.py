"""Optimal transport between events and sentences, batched over ragged problems."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Self

import torch
from torch import Tensor

from rl.config import Config
from stories.alignment import Alignment
from stories.alignment.plan import covering_plan, rbf_cost

Solver = Literal["ipot", "sinkhorn", "emd"]


@torch.no_grad()
def ipot(
    cost: Tensor, row_mask: Tensor, col_mask: Tensor, step: float = 0.25, iterations: int = 5
) -> Tensor:
    """The plan of IPOT (Xie et al. 2020) between uniform masses on the unmasked rows and columns.

    `cost` is [batch, n, m]. Each iteration is one proximal step with one Sinkhorn sweep, in the
    log domain. Columns hold their mass exactly after any number of them; rows only in the limit.
    """
    cost = cost.to(torch.promote_types(cost.dtype, torch.float32))
    rows, cols = row_mask.bool()[..., :, None], col_mask.bool()[..., None, :]
    log_row_mass = -rows.sum(-2, keepdim=True).to(cost.dtype).log()
    log_col_mass = -cols.sum(-1, keepdim=True).to(cost.dtype).log()
    # An empty problem has nothing to scale on either side.
    rows, cols = rows & cols.any(-1, keepdim=True), cols & rows.any(-2, keepdim=True)

    log_kernel = (-cost / step).where(rows & cols, -torch.inf)
    log_plan = torch.zeros_like(cost)
    col_scale = log_col_mass.where(cols, 0)
    for _ in range(iterations):
        proximal = log_plan + log_kernel
        row_scale = log_row_mass - (proximal + col_scale).logsumexp(-1, keepdim=True)
        proximal = proximal + row_scale.where(rows, 0)
        col_scale = (log_col_mass - proximal.logsumexp(-2, keepdim=True)).where(cols, 0)
        log_plan = proximal + col_scale
    return log_plan.exp()


@dataclass(frozen=True)
class Coupling:
    """How events map to sentences. `cost` and `plan` are [story, event, sentence]."""

    cost: Tensor
    plan: Tensor
    mask: Tensor
    """[story, event]: those that take part. A sketch's are also its sentences."""

    @classmethod
    def of_prose(cls, alignments: Sequence[Alignment], beta: float) -> Self:
        """An event that was not told must still have sentences, for its blame to land on."""
        plans = [
            each.plan if each.plan.sum(1).min() > 0.9 else covering_plan(each.problem, beta)
            for each in alignments
        ]
        costs = [rbf_cost(a.problem.events, a.problem.sentences, beta) for a in alignments]
        masks = [torch.ones(len(plan), dtype=torch.bool) for plan in plans]
        return cls(*(pad([each[None] for each in own]) for own in (costs, plans, masks)))

    def diagnostics(self) -> dict[str, Tensor]:
        """For each sketch, the figures that show whether the plan says anything.

        The entropy is 0 where each event maps to one sentence, and 1 where the plan is flat. The
        diagonal is the mass that maps events to their own sentences.
        """
        size = self.mask.sum(1).clamp(min=2).log()
        cells = self.mask[:, :, None] & self.mask[:, None, :]
        cost = self.cost.detach().where(cells, torch.nan).flatten(1)
        return {
            "ot/plan_entropy": (torch.special.entr(self.plan).sum((1, 2)) / size - 1).clamp(0, 1),
            "ot/diagonal": self.plan.diagonal(dim1=1, dim2=2).sum(1),
            "ot/cost_spread": (cost - cost.nanmean(1, keepdim=True)).square().nanmean(1).sqrt(),
        }


@dataclass(frozen=True)
class Transport:
    """A run's choice of cost and solver."""

    beta: float
    solver: Solver
    step: float
    iterations: int

    @classmethod
    def of(cls, config: Config) -> Self:
        return cls(config.beta, config.solver, config.ot_step, config.ot_iterations)

    def couple(self, events: Tensor, sentences: Tensor, mask: Tensor) -> Coupling:
        """Match the embeddings of events to those of sentences, both [story, n, width]."""
        cost = rbf_cost(events, sentences, self.beta)
        if self.solver == "ipot":
            return Coupling(cost, ipot(cost, mask, mask, self.step, self.iterations), mask)
        return Coupling(cost, self._solve_with_pot(cost.detach(), mask), mask)

    def _solve_with_pot(self, cost: Tensor, mask: Tensor) -> Tensor:
        import ot

        plans = torch.zeros_like(cost)
        for plan, costs, kept in zip(plans, cost, mask, strict=True):
            problem = costs[kept][:, kept].double().cpu().numpy()
            masses = [ot.unif(size) for size in problem.shape]
            if self.solver == "emd":
                found = ot.emd(*masses, problem)
            else:
                found = ot.sinkhorn(*masses, problem, reg=self.step, method="sinkhorn_log")
            plan[kept[:, None] & kept] = torch.as_tensor(found).to(plan).flatten()
        return plans


def pad(tensors: Sequence[Tensor]) -> Tensor:
    """Join tensors [sample, ...] that differ in their other sizes, with zeros in the gaps."""
    rows = [row for tensor in tensors for row in tensor]
    joined = rows[0].new_zeros(len(rows), *map(max, zip(*(row.shape for row in rows), strict=True)))
    for place, row in zip(joined, rows, strict=True):
        place[tuple(map(slice, row.shape))] = row
    return joined
