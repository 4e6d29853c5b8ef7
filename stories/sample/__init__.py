"""The bundled sample: model-written, model-labelled stories, one file a theme."""

from pathlib import Path

from stories.story import Story

FOLDER = Path(__file__).parent


def files() -> list[Path]:
    return sorted(FOLDER.glob("*.jsonl"))


def stories() -> list[Story]:
    lines = (line for file in files() for line in file.read_text("utf-8").splitlines())
    return [Story.model_validate_json(line) for line in lines]
