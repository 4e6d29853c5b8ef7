"""Which column or key holds which field of a story: by its name, or as `--columns` says."""

import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache

from basics.errors import UserError, excerpt, suggest

Layout = dict[str, list[int]]
"""The positions of each field's columns. Only `sentences` and `endings` have several."""

# Names are compared without case, spaces or punctuation. The first match in a row wins.
_NAMES = {
    "id": ["id", "storyid", "inputstoryid", "uid", "uuid"],
    "title": ["title", "storytitle", "headline"],
    "prompt": ["prompt", "writingprompt", "wpsource"],
    "story": ["story", "text", "storytext", "fullstory", "wptarget"],
    "sentences": ["sentences"],
    "events": ["events"],
    "order": ["order", "relations"],
    "phrases": ["phrases"],
    "answer": ["answerrightending"],
}
# These name the story only where nothing else does.
_VAGUE_NAMES = ["body", "content", "completion", "response"]
_NUMBERED = {
    "sentences": re.compile(r"(?:inputsentence|sentence|sent|line|s)(\d{1,5})"),
    "endings": re.compile(r"randomfifthsentencequiz(\d)"),
}
_CHOOSABLE = ["id", "title", "prompt", "story", "sentences", "events", "order", "phrases"]
_RANGE = re.compile(r"(\d{1,5})-(\d{1,5})")
_EXAMPLE = "as in --columns title=name,story=body or --columns title=2,sentences=3-7"


@dataclass(frozen=True)
class Choice:
    """The `--columns` option: for each field, the names or numbers of its columns."""

    columns: dict[str, list[str]] = field(default_factory=dict)
    bare_events: bool = False

    @classmethod
    def parse(cls, option: str | None) -> "Choice":
        if option is None:
            return cls()
        columns = {}
        for part in (option if "=" in option or "," in option else f"story={option}").split(","):
            name, _, value = (piece.strip() for piece in part.partition("="))
            if not value or name in columns:
                raise UserError(f"--columns takes each FIELD=COLUMN once, {_EXAMPLE}.")
            if name not in _CHOOSABLE:
                raise UserError(
                    f"--columns has no field {excerpt(name)}; the fields are"
                    f" {', '.join(_CHOOSABLE)}.{suggest(name, _CHOOSABLE)}"
                )
            columns[name] = _expand(value) if name == "sentences" else [value]
        return cls(columns)

    def is_among(self, names: Sequence[str]) -> bool:
        """Whether this row names a chosen column, and so is the header."""
        chosen = {_key(column) for columns in self.columns.values() for column in columns}
        return any(_key(name) in chosen for name in names if not _key(name).isdigit())

    def missing_from(self, names: Sequence[str]) -> list[str]:
        chosen = [column for columns in self.columns.values() for column in columns]
        return [column for column in chosen if _key(column) not in map(_key, names)]

    def apply(self, names: Sequence[str], where: str) -> Layout:
        """The chosen columns, and for the other fields those that their names give."""
        chosen = {
            name: [_position(column, names, where) for column in columns]
            for name, columns in self.columns.items()
        }
        taken = {position for positions in chosen.values() for position in positions}
        named = by_name(tuple("" if at in taken else name for at, name in enumerate(names)))
        if has_text(chosen):
            named = {name: at for name, at in named.items() if name not in ("story", "sentences")}
        layout = named | chosen
        if len(layout.get("story", [])) > 1:
            raise ambiguous(where, names, {"story": layout["story"][:1]})
        return layout


@lru_cache(maxsize=64)
def by_name(names: tuple[str, ...]) -> Layout:
    """The fields that a header or an object's keys name, with every rival for `story`."""
    keys = [_key(name) for name in names]
    layout: Layout = {}
    for name, known in _NAMES.items():
        if found := [at for alias in known for at, key in enumerate(keys) if key == alias]:
            layout[name] = found if name == "story" else found[:1]
    for name, pattern in _NUMBERED.items():
        matches = [(pattern.fullmatch(key), at) for at, key in enumerate(keys)]
        numbered = sorted((int(match[1]), at) for match, at in matches if match)
        if len(numbered) > 1 or (numbered and not has_text(layout)):
            layout.setdefault(name, [at for _, at in numbered])
    if not has_text(layout) and (vague := [at for at, k in enumerate(keys) if k in _VAGUE_NAMES]):
        layout["story"] = vague
    if "sentences" in layout and "story" in layout:
        del layout["story"][1:]
    return layout


def has_text(layout: Layout) -> bool:
    return "story" in layout or "sentences" in layout


def ambiguous(where: str, names: Sequence[str], guess: Layout) -> UserError:
    """The error for a table that could be read in more than one way, with a way to copy."""
    labels = [
        name if name and names.count(name) == 1 and not re.search(r"[,+=]|^\d", name) else str(at)
        for at, name in enumerate(names, start=1)
    ]
    option = ",".join(f"{name}={'+'.join(labels[i] for i in at)}" for name, at in guess.items())
    return UserError(
        f"{where}: cannot tell what the columns {excerpt(', '.join(labels), 200)} hold."
        f" Say which is which, as in --columns {shlex.quote(option)}"
    )


def _key(name: str) -> str:
    return re.sub(r"[\W_]", "", name).casefold()


def _expand(value: str) -> list[str]:
    if span := _RANGE.fullmatch(value):
        return [str(number) for number in range(int(span[1]), int(span[2]) + 1)] or [value]
    return [column.strip() for column in value.split("+")]


def _position(column: str, names: Sequence[str], where: str) -> int:
    if column.isdecimal() and 1 <= int(column) <= len(names):
        return int(column) - 1
    for position, name in enumerate(names):
        if name and _key(name) == _key(column):
            return position
    known = excerpt(", ".join(names), 200) if any(names) else f"1 to {len(names)}"
    raise UserError(
        f"{where} has no column {excerpt(column)}; give --columns one of {known}."
        f"{suggest(column, names)}"
    )
