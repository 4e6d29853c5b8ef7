"""The commands that use a trained model. Each imports what it needs when it runs."""

from planners.commands.generate import generate
from planners.commands.plans import graph, next_phrases, order

__all__ = ["generate", "graph", "next_phrases", "order"]
