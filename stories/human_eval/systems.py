"""The systems to compare: each one's stories or plans, and what its file says of the inputs."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from string import ascii_uppercase

from basics.errors import UserError, excerpt
from basics.terminal import warn
from stories.readers.columns import ReadOptions
from stories.readers.formats import read_records
from stories.readers.normalisation import clean, detokenise, is_tokenised
from stories.readers.records import RawRecord
from stories.readers.text_files import TextFile
from stories.readers.texts import StoryText, group_by_input, read_texts
from stories.story import Order


@dataclass(frozen=True)
class Candidate:
    """What one system made from one input."""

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
    candidates: list[Candidate]
    has_plans: bool = False

    def inputs(self, kind: str) -> list[str]:
        """Each candidate's prompt, title or opening, which is empty where it has none."""
        return [candidate.inputs.get(kind, "") for candidate in self.candidates]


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
    # Showing stems for one system and whole words for another would tell them apart.
    readable = all(plan.get("words") for found in plans.values() for _, plan in found)
    form = "words" if readable else "phrases"
    return [
        System(name, path, [_plan(plan, form, path, line) for line, plan in plans[name]], True)
        for name, path in paths.items()
    ]


def read_inputs(path: Path) -> list[str]:
    if not path.is_file():
        raise UserError(f"--inputs takes a file, and {path} is not one.")
    return [text for _, line in TextFile(path).lines() if (text := clean(line))]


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


def _stories(path: Path) -> list[Candidate]:
    groups = group_by_input(read_texts(path))
    if any(len(group) > 1 for group in groups):
        warn(f"{path} has several stories for an input. Only the first of each is judged.")
    return [_story(group[0]) for group in groups]


def _story(story: StoryText) -> Candidate:
    if not any(sentences := list(map(clean, story.sentences))):
        return Candidate([], story.line)
    inputs = {"opening": sentences[0]}
    for kind, text in (("title", story.title), ("prompt", story.prompt)):
        if text:
            inputs[kind] = clean(detokenise(text) if is_tokenised(text) else text)
    asked = story.annotated.order if story.annotated else None
    return Candidate(sentences, story.line, inputs, asked or None)


def _plans(path: Path) -> list[tuple[int, dict[str, object]]]:
    """The first plan on each line of `generate --plan-only --json`. Other files have none."""
    plans: list[tuple[int, dict[str, object]]] = []
    for record in read_records([path], ReadOptions(verbatim=True)):
        match record:
            case RawRecord(fields={"plans": [dict(plan), *_]}):
                plans.append((record.line, plan))
            case _ if plans:
                raise UserError(f"{path}, line {record.line} holds no plan. Generate it again.")
            case _:
                break
    return plans


def _plan(plan: dict[str, object], form: str, path: Path, line: int) -> Candidate:
    phrases = plan.get(form)
    if not isinstance(phrases, list) or not all(isinstance(each, str) for each in phrases):
        raise UserError(
            f"{path}, line {line}: the plan has no list of {form}."
            " Only GraphPlan's kind of plan can be judged. For BPOT, give its stories."
        )
    return Candidate(list(map(clean, phrases)), line)
