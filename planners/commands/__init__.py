"""The commands that use a trained model. Each imports what it needs when it runs."""

from planners.commands.critic import fit_critic, rate, score
from planners.commands.generate import generate
from planners.commands.plans import graph, next_phrases, order

__all__ = ["fit_critic", "generate", "graph", "next_phrases", "order", "rate", "score"]
