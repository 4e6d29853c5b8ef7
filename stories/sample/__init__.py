"""The bundled sample: model-written, model-labelled stories, one file a theme."""

from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from stories.story import Story

FOLDER = Path(__file__).parent
NAME, PROSE = "prose-sample", FOLDER / "prose"
"""Longer model-written stories with their outlines, and the name that stands for them."""


def or_named(place: Path) -> Path:
    return PROSE if str(place) == NAME and not place.exists() else place


def files() -> list[Path]:
    return sorted(FOLDER.glob("*.jsonl"))


def stories() -> "list[Story]":
    from stories.story import Story  # Every command imports this file, and must start quickly.

    lines = (line for file in files() for line in file.read_text("utf-8").splitlines())
    return [Story.model_validate_json(line) for line in lines]
