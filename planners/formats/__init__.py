"""Formats, which turn a prompt into tokens and tokens into a story. Each is one file."""

from planners.formats.chat import ChatFormat
from planners.formats.format import Format
from planners.formats.lines import LineFormat
from planners.formats.phrases import PhraseFormat
from planners.formats.tokens import TokenFormat

FORMATS: dict[str, type[Format]] = {
    "chat": ChatFormat,
    "lines": LineFormat,
    "tokens": TokenFormat,
    "phrases": PhraseFormat,
}
