"""Following a story while it is written."""

from typing import Protocol

from pydantic import BaseModel


class Listener(Protocol):
    """Its methods are called from the thread that decodes, and must not block."""

    def planned(self, plan: BaseModel) -> None: ...

    def wrote(self, sentences: list[str]) -> None:
        """The story so far."""

    def has_left(self) -> bool:
        """Once true, no more work is spent on the story, and its result means nothing."""
