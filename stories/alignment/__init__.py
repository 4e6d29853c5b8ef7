"""`align`: which event of an outline each sentence tells, and how far each event is delivered."""

from stories.alignment.aligner import Aligner, Alignment, load_aligner

__all__ = ["Aligner", "Alignment", "load_aligner"]
