"""What reading yields: each story, or the reason there is none, with where it starts."""

from dataclasses import dataclass

from stories.story import Story


@dataclass(frozen=True)
class Found:
    story: Story
    file: str
    line: int


@dataclass(frozen=True)
class Skipped:
    reason: str
    detail: str
    file: str
    line: int
