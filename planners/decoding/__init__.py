"""The one decoder: rollouts, validation, generation and serving all fill their templates here.

It ignores a checkpoint's generation settings. BART-base's would force four beams and ban repeated
trigrams, which no sketch can satisfy.
"""

from planners.decoding.loops import decode
from planners.decoding.request import GREEDY, Request, Strategy

__all__ = ["GREEDY", "Request", "Strategy", "decode"]
