"""The limits on what a caller asks, apart from the checks so that knowing them needs no torch."""

MAX_TEXT = 2000
"""Characters."""
MAX_LENGTH = 100
"""Sentences."""
MAX_N = 1000
MAX_BEAMS = 16
MAX_BANNED, MAX_BANNED_LENGTH = 200, 100
"""Words or phrases, and the characters of one."""
