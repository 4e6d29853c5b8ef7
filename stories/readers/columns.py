"""Which column or key holds which field of a story, by its name or as `--columns` says."""

import re
import shlex
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

from basics.errors import UserError, excerpt, suggest
from stories.readers.cells import scalar_text
from stories.sentences import is_prose

Layout = dict[str, list[int]]
"""The positions of each field's columns. Only `sentences`, `parts`, `endings` and `prompt` have
several. `parts` are columns of running text, which make a story one after another."""

_ROW_IDS = ["id", "uid", "uuid"]
# If a header has several names for one field, the one that is listed first here wins.
_NAMES = {
    "id": ["storyid", "inputstoryid", "taleid", "documentid", "docid", "storyname", *_ROW_IDS],
    "title": ["title", "storytitle", "headline"],
    "prompt": ["prompt", "writingprompt", "storyprompt", "prompttext", "wpsource", "instruction"],
    "story": ["story", "text", "storytext", "fullstory", "wptarget"],
    "sentences": ["sentences"],
    "outline": ["outline", "storyoutline", "beats"],
    "passages": ["passages"],
    "tells": ["tells"],
    "events": ["events"],
    "order": ["order", "relations"],
    "phrases": ["phrases"],
    "rating": ["rating"],
    "split": ["split", "datasplit", "splitname", "partition", "set", "subset", "fold"],
    "position": ["position", "seq", "sequence", "linenumber", "lineno", "lineid"],
    "answer": ["answerrightending"],
}
# These name the story only where nothing before them does.
_LAST_RESORTS = [
    ("story", ["body", "content", "completion", "response"]),
    ("messages", ["messages", "conversations", "conversation", "chat", "turns"]),
    ("story", ["storysection", "output", "sentence"]),
]
_PREMISES = ["premise", "plot", "scenario", "idea", "storyidea", "request", "query", "question"]
_MAY_BE_STORIES = ("plot", "scenario")
"""Premises that name a prompt only beside a story."""
_PASSED_ON = ("id", "title", "rating")
"""Fields whose columns also reach the rewards under their own names."""
_SECTION = re.compile(
    r"(?:section|chapter|part|page|paragraph|para|sentence|sent)(?:id|idx|index|no|num|number)?"
)
_NUMBERED = {
    "sentences": re.compile(r"(?:inputsentence|sentence|sent|line|s)(\d{1,5})"),
    "endings": re.compile(r"randomfifthsentencequiz(\d)"),
}
_CHOOSABLE = [
    "id",
    "title",
    "prompt",
    "story",
    "sentences",
    "section",
    "outline",
    "events",
    "order",
    "phrases",
    "split",
    "rating",
]
_RANGE = re.compile(r"(\d{1,5})-(\d{1,5})")
_EXAMPLE = "as in --columns title=name,story=body or --columns title=2,sentences=3-7"


@dataclass(frozen=True)
class ReadOptions:
    columns: dict[str, list[str]] = field(default_factory=dict)
    """The `--columns` option: for each field, the names or numbers of its columns."""
    bare_events: bool = False
    """Whether a JSON object may have events and no text."""
    verbatim: bool = False
    """Whether the file is a system's output, in which every line counts, even an empty one."""
    in_folder: bool = False
    prompts: bool = False
    """Whether a row may have a prompt or a title, and no story."""

    @property
    def skips_stories(self) -> bool:
        return self.columns.get("story") == []

    def asks(self, fields: Mapping[str, object]) -> bool:
        return self.prompts and not fields.keys().isdisjoint(("prompt", "title", "outline"))

    @property
    def passage(self) -> str | None:
        """What holds one story of a plain text file, if `--columns story=...` says so."""
        chosen = (self.columns.get("story") or [""])[0]
        return chosen if chosen in ("line", "paragraph", "heading", "file") else None

    @property
    def keeps_rows_apart(self) -> bool:
        return self.columns.get("id") == []

    def names_any_of(self, names: Sequence[str]) -> bool:
        chosen = {name_key(column) for columns in self.columns.values() for column in columns}
        return any(key in chosen and not key.isdigit() for key in map(name_key, names))

    def missing_from(self, names: Sequence[str]) -> list[str]:
        chosen = [column for columns in self.columns.values() for column in columns]
        return [column for column in chosen if name_key(column) not in map(name_key, names)]

    def layout(self, names: Sequence[str], where: str) -> Layout:
        """The chosen columns, and for the other fields the columns that their names point to."""
        chosen = {
            name: [_position(column, names, where) for column in columns]
            for name, columns in self.columns.items()
        }
        taken = {position for positions in chosen.values() for position in positions}
        # A chosen story column stands in under that name, since a premise counts only beside one.
        hidden = "story" if has_text(chosen) and not self.skips_stories else ""
        named = layout_by_name(tuple(hidden if at in taken else n for at, n in enumerate(names)))
        if has_text(chosen):
            kept = ["messages"] * self.skips_stories
            named = {k: at for k, at in named.items() if k in kept or not has_text({k: at})}
        layout = {name: at for name, at in (named | chosen).items() if at}
        if len(rivals := [names[at] for at in layout.get("story", [])]) <= 1:
            return layout
        if self.verbatim:
            raise UserError(f"{where}: any of {excerpt(rivals)} could be the story. Keep only one.")
        raise ambiguous(where, names, {"story": layout["story"][:1]})


def parse_columns(option: str | None) -> dict[str, list[str]]:
    """Parse `--columns`. A bare name, such as `tale`, means `story=tale`."""
    if option is None:
        return {}
    columns = {}
    for part in (option if "=" in option or "," in option else f"story={option}").split(","):
        name, _, value = (piece.strip() for piece in part.partition("="))
        if not value or name in columns:
            raise UserError(f"--columns takes each FIELD=COLUMN once, {_EXAMPLE}.")
        if name not in _CHOOSABLE:
            raise UserError(
                f"--columns has no field {excerpt(name)}. The fields are"
                f" {', '.join(_CHOOSABLE)}.{suggest(name, _CHOOSABLE)}"
            )
        columns[name] = _expand(value) if name in ("sentences", "story") else [value]
    columns |= {k: [] for k in ("id", "prompt", "story", "split") if columns.get(k) == ["none"]}
    # A numbered column holds one sentence, and one such as `ending` may hold any number.
    named = [key for key in columns.get("sentences", ()) if not key[-1:].isdigit()]
    for name, are_parts in (("sentences", named), ("story", True)):
        if are_parts and len(columns.get(name, ())) > 1:
            columns["parts"] = columns.pop(name)
    return columns


@lru_cache(maxsize=64)
def layout_by_name(names: tuple[str, ...]) -> Layout:
    """The fields that a header or an object's keys name. `story` lists every candidate."""
    keys = [name_key(name) for name in names]
    layout: Layout = {}
    for name, known in _NAMES.items():
        if found := [at for alias in known for at, key in enumerate(keys) if key == alias]:
            layout[name] = found if name == "story" else found[:1]
    for name, pattern in _NUMBERED.items():
        matches = [(pattern.fullmatch(key), at) for at, key in enumerate(keys)]
        numbered = sorted((int(match[1]), at) for match, at in matches if match)
        if len(numbered) > 1 or (numbered and not has_text(layout)):
            layout.setdefault(name, [at for _, at in numbered])
    for name, known in _LAST_RESORTS:
        if not has_text(layout) and (found := [at for at, k in enumerate(keys) if k in known]):
            layout[name] = found if name == "story" else found[:1]
    if "passages" in layout and "outline" in layout and not has_text(layout):
        layout["story"] = layout["passages"][:]
    numbering = [at for at, key in enumerate(keys) if _SECTION.fullmatch(key)]
    numbering = [at for at in numbering if at not in layout.get("story", ())]
    numbering.sort(key=lambda at: keys[at].startswith("sent"))  # The smaller unit is last.
    layout |= {name: [at] for name, at in zip(("section", "position"), numbering, strict=False)}
    if "input" in keys and "output" in keys:  # An instruction set may divide its prompt in two.
        layout["prompt"] = [*layout.get("prompt", ()), keys.index("input")]
    premises = [keys.index(name) for name in _PREMISES if name in keys]
    if premises and (has_text(layout) or keys[premises[0]] not in _MAY_BE_STORIES):
        layout.setdefault("prompt", premises[:1])
    if "sentences" in layout and "story" in layout:
        del layout["story"][1:]
    return layout


def has_text(fields: Mapping[str, object]) -> bool:
    return any(name in fields for name in ("story", "sentences", "parts", "messages"))


def pick(layout: Layout, cells: Sequence[object], names: Sequence[str] = ()) -> dict[str, object]:
    """A row's fields. Numbered columns give a tuple, which tells them from a list in one cell."""
    fields = {
        name: cells[positions[0]] if len(positions) == 1 else tuple(cells[at] for at in positions)
        for name, positions in layout.items()
    }
    if isinstance(prompt := fields.get("prompt"), tuple):
        fields["prompt"] = " ".join(map(scalar_text, prompt)).strip()
    read = layout.keys() - _PASSED_ON if has_text(layout) else {"prompt", "outline"}
    taken = {at for name in read for at in layout.get(name, ())}
    others = {name: cells[at] for at, name in enumerate(names) if name and at not in taken}
    return fields | {"columns": others} if others else fields


def unread_prose(layout: Layout, names: Sequence[str], cells: Sequence[object]) -> str | None:
    """What to tell a user whose row has no prompt, and has text that may have been meant as one."""
    read = {at for positions in layout.values() for at in positions}
    for at, (name, cell) in enumerate(zip(names, cells, strict=False)):
        is_asked = "prompt" in layout or "outline" in layout
        if name and at not in read and not is_asked and is_prose(scalar_text(cell)):
            option = shlex.quote(f"prompt={name}")
            return f"{excerpt(name)} is not read. If it holds prompts, give --columns {option}."
    return None


def ambiguous(where: str, names: Sequence[str], guess: Layout) -> UserError:
    """The error for a table that could be read in several ways, with an option to copy."""
    labels = [
        name if name and names.count(name) == 1 and not re.search(r"[,+=]|^\d", name) else str(at)
        for at, name in enumerate(names, start=1)
    ]
    option = ",".join(f"{name}={'+'.join(labels[i] for i in at)}" for name, at in guess.items())
    return UserError(
        f"{where}: cannot tell what the columns {excerpt(', '.join(labels), 200)} hold."
        f" Say which is which, as in --columns {shlex.quote(option)}"
    )


def name_key(name: str) -> str:
    """A name without its case, spaces and punctuation, which is how names are compared."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", name)).casefold()


def _expand(value: str) -> list[str]:
    if span := _RANGE.fullmatch(value):
        return [str(number) for number in range(int(span[1]), int(span[2]) + 1)] or [value]
    return [column.strip() for column in value.split("+")]


def _position(column: str, names: Sequence[str], where: str) -> int:
    if column.isdecimal() and 1 <= int(column) <= len(names):
        return int(column) - 1
    for position, name in enumerate(names):
        if name and name_key(name) == name_key(column):
            return position
    known = excerpt(", ".join(names), 200) if any(names) else f"1 to {len(names)}"
    raise UserError(
        f"{where} has no column {excerpt(column)}. Give --columns one of {known}."
        f"{suggest(column, names)}"
    )
