"""The bundled sample: model-written, model-labelled stories, one file a theme."""

from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from stories.story import Story

FOLDER = Path(__file__).parent
PROSE, OUTLINES = FOLDER / "prose", FOLDER / "outlines"
NAMED = {"prose-sample": PROSE, "outline-sample": OUTLINES}
"""Longer model-written stories with their outlines, by the names that stand for them."""


def or_named(place: Path) -> Path:
    return place if place.exists() else NAMED.get(str(place), place)


def files() -> list[Path]:
    return sorted(FOLDER.glob("*.jsonl"))


def stories() -> "list[Story]":
    from stories.story import Story  # Every command imports this file, and must start quickly.

    lines = (line for file in files() for line in file.read_text("utf-8").splitlines())
    return [Story.model_validate_json(line) for line in lines]
