"""What each system made, and whatever its file says of the inputs."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from string import ascii_uppercase

from basics.errors import UserError, excerpt
from basics.terminal import warn
from stories import readers
from stories.metrics.entries import Entry
from stories.metrics.reading import read
from stories.readers.cleaning import clean
from stories.readers.source import Source
from stories.sentences import split
from stories.story import Order


@dataclass(frozen=True)
class Output:
    parts: list[str]
    """A story's sentences, or a plan's phrases."""
    line: int
    inputs: dict[str, str] = field(default_factory=dict)
    """What it may have been made from: its `prompt`, `title` and `opening`, if it has them."""
    asked: list[Order] | None = None


@dataclass(frozen=True)
class System:
    name: str
    path: Path
    outputs: list[Output]
    has_plans: bool = False


def read_systems(arguments: Sequence[str]) -> list[System]:
    paths = _paths(arguments)
    plans = {name: found for name, path in paths.items() if (found := _plans(path))}
    if not plans:
        return [System(name, path, _stories(path)) for name, path in paths.items()]
    if other := next((path for name, path in paths.items() if name not in plans), None):
        raise UserError(
            f"{paths[next(iter(plans))]} holds plans and {other} does not."
            " Give only stories, or only what generate --plan-only --json prints."
        )
    # Stems beside whole words would tell the systems apart.
    readable = all(plan.get("words") for found in plans.values() for _, plan in found)
    form = "words" if readable else "phrases"
    return [
        System(name, path, [_plan(plan, form, path, line) for line, plan in plans[name]], True)
        for name, path in paths.items()
    ]


def read_inputs(path: Path) -> list[str]:
    if not path.is_file():
        raise UserError(f"--inputs takes a file, and {path} is not one.")
    return [text for _, line in Source(path).lines() if (text := clean(line))]


def _paths(arguments: Sequence[str]) -> dict[str, Path]:
    paths: dict[str, Path] = {}
    for argument in arguments:
        name, _, file = argument.partition("=")
        if not (name := clean(name)) or not file:
            raise UserError(f"{excerpt(argument)} is not NAME=FILE, as in bpot=stories.jsonl.")
        if name in paths:
            raise UserError(f"Two systems are called {excerpt(name)}. Give each its own name.")
        paths[name] = Path(file).expanduser()
    if not 2 <= len(paths) <= len(ascii_uppercase):
        raise UserError(f"Give from 2 to {len(ascii_uppercase)} systems, not {len(paths)}.")
    return paths


def _stories(path: Path) -> list[Output]:
    groups = read(path).groups
    if any(len(group) > 1 for group in groups):
        warn(f"{path} has several stories for an input. The first of each is judged.")
    headings = _headings(path, len(groups))
    return [_story(group[0], heading) for group, heading in zip(groups, headings, strict=True)]


def _story(entry: Entry, heading: dict[str, str | None]) -> Output:
    told = entry.record.sentences if entry.record else entry.told
    sentences = list(map(clean, split(told) if isinstance(told, str) else told))
    if not any(sentences):
        sentences = []
    inputs = heading | {"opening": sentences[0] if sentences else None}
    known = {kind: text for kind, text in inputs.items() if text}
    asked = entry.record.order if entry.record and sentences else None
    return Output(sentences, entry.line, known, asked or None)


def _headings(path: Path, count: int) -> list[dict[str, str | None]]:
    """Titles and prompts, which scoring has no use for. Only the corpus readers keep them."""
    try:
        rows = list(readers.read([path]))
    except UserError:
        rows = []  # Not all that can be scored is a corpus.
    if len(rows) != count:
        return [{}] * count
    return [
        row.story.model_dump(include={"title", "prompt"}) if isinstance(row, readers.Found) else {}
        for row in rows
    ]


def _plans(path: Path) -> list[tuple[int, dict[str, object]]]:
    """The first plan of each line of `generate --plan-only --json`; nothing for other files."""
    try:
        source = Source(path)
    except (UserError, OSError):
        return []  # The reader of stories opens it, or says why not.
    plans: list[tuple[int, dict[str, object]]] = []
    for number, line in source.lines():
        match _parsed(line):
            case {"plans": [dict(plan), *_]}:
                plans.append((number, plan))
            case _ if not line.strip():
                continue
            case _ if plans:
                raise UserError(f"{path}, line {number} holds no plan. Generate the file again.")
            case _:
                break
    return plans


def _parsed(line: str) -> object:
    try:
        return json.loads(line)
    except (ValueError, RecursionError):
        return None


def _plan(plan: dict[str, object], form: str, path: Path, line: int) -> Output:
    phrases = plan.get(form)
    if not isinstance(phrases, list) or not all(isinstance(each, str) for each in phrases):
        raise UserError(
            f"{path}, line {line}: the plan has no list of {form}."
            " Only GraphPlan's kind of plan can be judged; for BPOT, give its stories."
        )
    return Output(list(map(clean, phrases)), line)
