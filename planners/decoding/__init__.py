"""The decoder, which rollouts, validation, generation and serving all use to fill in templates.

It ignores a checkpoint's own generation settings, because BART-base's would force four beams and
ban repeated trigrams, which no sketch can satisfy.
"""

from planners.decoding.engine import Engine, LocalEngine, decode
from planners.decoding.inputs import DecoderInput, SamplingParams

__all__ = ["DecoderInput", "Engine", "LocalEngine", "SamplingParams", "decode"]
