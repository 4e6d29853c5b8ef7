"""Turn raw files into a prepared corpus, in two passes that each hold little in memory.

`gather` reads, filters and splits the stories, so bad input is found before a cluster starts.
`Gathered.write` then annotates them, with the built-in `map` or with one that uses a cluster.
"""

import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from itertools import chain, compress, islice
from pathlib import Path
from typing import IO, Any, NamedTuple, TypeVar

from basics.disk import explain_full_disk
from basics.errors import UserError, excerpt
from basics.files import new_folder, write_text
from basics.seeds import derive
from basics.terminal import progress
from stories.annotation import Annotator
from stories.corpus import PARTS, REPORT, Part, part_file, part_named
from stories.language import looks_english
from stories.outlining import Summariser, main_events, with_outlines
from stories.prompt import Prompt, Row, parse_row
from stories.readers import Found, FoundPrompt, Skipped, read, read_rows
from stories.readers.records import NO_TEXT
from stories.report import PreparationReport, describe
from stories.splitting import can_hold_out, draw_parts, parse_shares
from stories.story import Story, identity
from stories.windows import windows

ChunkMap = Callable[
    [Callable[[list[Story]], list[Story]], Iterable[list[Story]]], Iterable[list[Story]]
]

R = TypeVar("R", bound=Row)

USUAL_SPLIT = "90:5:5"
CHUNK_CHARACTERS = 100_000
"""The text in one unit of work, which takes about three seconds to parse."""


@dataclass(frozen=True)
class Sources:
    files: Sequence[Path] = ()
    """Stories to remove duplicates from and split."""
    parts: Mapping[Part, Sequence[Path]] = field(default_factory=dict)
    """In place of `files`, a corpus that is already split and is kept that way."""
    columns: str | None = None
    split: str | None = None
    """The shares of the three parts. Unset: the split that the files give, or else 90:5:5."""
    seed: int = 0
    max_words: int | None = None
    flashbacks: bool = False
    """Whether to add training stories that are retold with a flashback."""
    bare_events: bool = False
    """Whether a JSON record may have events and no text, as for pretraining."""
    window: int | None = None
    """Training stories with more words than this are divided into windows."""


@dataclass
class Gathered:
    """The stories that were kept, waiting in a temporary file."""

    spool: IO[str]
    report: PreparationReport
    flashbacks: bool = False
    parts: list[Part] = field(default_factory=list)
    unannotated: int = 0
    """Characters of text that have to be annotated."""

    @property
    def needs_annotation(self) -> bool:
        return self.unannotated > 0

    @property
    def is_worth_spreading(self) -> bool:
        """Whether to use a cluster. A single chunk would be done before one had started."""
        return self.unannotated > CHUNK_CHARACTERS

    def add(self, row: Row, part: Part, window: int | None) -> None:
        pieces: Sequence[Row] = [row]
        # Held-out stories stay whole, so that figures can be compared with or without windows.
        if window and part == "train" and isinstance(row, Story):
            pieces = windows(row, window)
        self.report.added_windows += len(pieces) - 1
        for piece in pieces:
            self.spool.write(piece.model_dump_json() + "\n")
            self.parts.append(part)
            self.unannotated += (
                0 if isinstance(piece, Prompt) or piece.annotated else len(piece.text)
            )

    def write(
        self,
        out: Path,
        annotator: Annotator,
        map_chunks: ChunkMap = map,
        summarise: Summariser | None = main_events,
    ) -> PreparationReport:
        """Annotate and write the corpus. `out` appears only once it is complete."""
        self.spool.seek(0)
        pieces: Iterable[Any] = chunks(map(parse_row, self.spool))
        total, done = len(self.parts), 0
        with new_folder(out) as folder, ExitStack() as stack:
            files = {
                part: stack.enter_context(part_file(folder, part).open("w", encoding="utf-8"))
                for part in PARTS
            }
            show = stack.enter_context(progress(total)) if self.needs_annotation else None
            for stories in map_chunks(annotator, pieces) if show else pieces:
                is_told = isinstance(stories[0], Story)
                for story in with_outlines(stories, summarise) if is_told else stories:
                    files[self.parts[done]].write(story.model_dump_json() + "\n")
                    self.report.count_annotations(story)
                    done += 1
                if show:
                    show(done, f"annotated {done:,}/{total:,}")
            if self.flashbacks and self.report.sentences:
                self._add_flashbacks(folder, files["train"], map_chunks)
            write_text(folder / REPORT, self.report.to_json())
        return self.report

    def _add_flashbacks(self, folder: Path, train: IO[str], map_chunks: ChunkMap) -> None:
        from stories.annotation.flashbacks import make_flashbacks

        train.flush()
        with part_file(folder, "train").open("rb") as file:
            told = map(Story.model_validate_json, islice(file, self.parts.count("train")))
            for story in chain.from_iterable(map_chunks(make_flashbacks, chunks(told))):
                train.write(story.model_dump_json() + "\n")
                self.report.count_annotations(story)
                self.report.kept["train"] += 1
                self.report.made_flashbacks += 1


@contextmanager
def gather(sources: Sources) -> Iterator[Gathered]:
    settings: dict[str, Any] = {"max_words": sources.max_words}
    settings |= {"flashbacks": True} if sources.flashbacks else {}
    settings |= {"window": sources.window} if sources.window else {}
    shares, report = parse_shares(sources.split or USUAL_SPLIT), PreparationReport(settings)
    with ExitStack() as stack:
        with explain_full_disk(Path(tempfile.gettempdir())):
            read_spool, spool = (_spool(stack) for _ in range(2))
            entries = []
            for story, entry in _select(sources, report):
                read_spool.write(story + "\n")
                entries.append(entry)
            read_spool.seek(0)
            gathered = Gathered(spool, report, sources.flashbacks)
            is_kept = _of_one_kind(entries, report)
            parts = _parts(list(compress(entries, is_kept)), sources, shares, report)
            for line, part in zip(compress(read_spool, is_kept), parts, strict=True):
                if part:
                    gathered.add(parse_row(line), part, sources.window)
            read_spool.close()
            spool.flush()
        report.kept.update(gathered.parts)
        if not gathered.parts:
            reasons = " ".join(describe("Dropped", report.dropped))
            raise UserError(f"No story is left to use. {reasons}")
        yield gathered


def _spool(stack: ExitStack) -> IO[str]:
    def discard() -> None:
        with suppress(OSError):  # Closing tries once more to write what a full disk has refused.
            spool.close()

    spool = tempfile.TemporaryFile("w+", encoding="utf-8")  # noqa: SIM115
    stack.callback(discard)
    return spool


class _Entry(NamedTuple):
    """What is held in memory of a story until its part is known."""

    identity: str
    prompt: str | None
    """The identity of its prompt."""
    split: str
    file: str
    line: int
    is_made: bool
    """Whether `--flashbacks` made it."""
    has_story: bool = True


def _select(sources: Sources, report: PreparationReport) -> Iterator[tuple[str, _Entry]]:
    inputs: list[tuple[Part | None, Sequence[Path]]] = [*sources.parts.items()]
    readers = [
        (
            part,
            read(paths, sources.columns, True)
            if sources.bare_events
            else read_rows(paths, sources.columns),
        )
        for part, paths in inputs or [(None, sources.files)]
    ]
    for given, found in ((part, found) for part, reader in readers for found in reader):
        if isinstance(found, Skipped):
            report.dropped.append(found)
            continue
        place = given or found.split, found.file, found.line
        if isinstance(found, FoundPrompt):
            report.preview.add_prompt(found)
            key = str(derive(found.row.model_dump_json(exclude={"id"})))
            asked = identity(found.row.text or str(found.row.outline))
            yield found.row.model_dump_json(), _Entry(key, asked, *place, False, False)
            continue
        story, key = found.row, identity(found.story.text)
        if sources.max_words and (words := len(story.text.split())) > sources.max_words:
            report.dropped.append(_note(found, "over --max-words", f"It has {words:,} words."))
            continue
        if not looks_english(story.text):
            report.noticed.append(_note(found, "not English", excerpt(story.text)))
        report.preview.add(found)
        prompt, is_made = story.prompt and identity(story.prompt), story.is_made_flashback
        entry = _Entry(key, prompt, *place, is_made)
        yield story.model_copy(update={"id": story.id or key}).model_dump_json(), entry


def _of_one_kind(entries: Sequence[_Entry], report: PreparationReport) -> list[bool]:
    """Which entries to keep: the stories, or the prompts if there are none."""
    has_stories = any(entry.has_story for entry in entries)
    for entry in (entry for entry in entries if has_stories and not entry.has_story):
        detail = "It has no story, as others do. --columns story=none reads all prompts alone."
        report.dropped.append(_note(entry, NO_TEXT, detail))
    return [entry.has_story == has_stories for entry in entries]


def _parts(
    entries: Sequence[_Entry], sources: Sources, shares: Sequence[float], report: PreparationReport
) -> list[Part | None]:
    """Each story's part, or nothing for one that is dropped."""
    named = {part_named(entry.split) for entry in entries} - {None}
    has_training = "train" in named or not all(entry.split for entry in entries)
    if sources.parts or (named - {"train"} and has_training and not sources.split):
        report.settings["split"] = "given"
        return _given_parts(entries, report)
    report.settings |= {"split": sources.split or USUAL_SPLIT, "seed": sources.seed}
    kept: dict[str, _Entry] = {}
    for entry in entries:
        if entry.is_made:  # It retells a story, and its own text could put it in another part.
            report.dropped.append(_note(entry, "made flashback", "--flashbacks makes it again."))
        elif (first := kept.setdefault(entry.identity, entry)) is not entry:
            detail = f"The same text as {first.file}:{first.line}."
            report.dropped.append(_note(entry, "duplicate", detail))
    keys = [entry.prompt or key for key, entry in kept.items()]
    keys = keys if can_hold_out(keys) else list(kept)
    parts = dict(zip(kept, draw_parts(keys, shares, sources.seed), strict=True))
    return [parts[each.identity] if kept.get(each.identity) is each else None for each in entries]


def _given_parts(entries: Sequence[_Entry], report: PreparationReport) -> list[Part | None]:
    parts: list[Part | None] = []
    seen: dict[str, tuple[_Entry, Part]] = {}
    for entry in entries:
        if (part := part_named(entry.split or "train")) is None:
            raise UserError(
                f"{entry.file}, line {entry.line}: the split {excerpt(entry.split)} is not train, "
                "validation or test. Correct it, or give --columns split=none to split anew."
            )
        first, first_part = seen.setdefault(entry.identity, (entry, part))
        if is_dropped := entry.is_made and part != "train":
            report.dropped.append(_note(entry, "made flashback", "--flashbacks makes it again."))
        elif first is not entry:
            reason = "duplicate" if part == first_part else f"overlap of {part} with {first_part}"
            detail = f"The same text as {first.file}:{first.line}, in {first_part}."
            report.noticed.append(_note(entry, reason, detail))
        parts.append(None if is_dropped else part)
    return parts


def _note(found: Found | _Entry, reason: str, detail: str) -> Skipped:
    return Skipped(reason, detail, found.file, found.line)


def chunks(stories: Iterable[R]) -> Iterator[list[R]]:
    """Divide the stories into lists that hold about the same amount of text."""
    chunk, size = [], 0
    for story in stories:
        chunk.append(story)
        size += len(story.text)
        if size >= CHUNK_CHARACTERS:
            yield chunk
            chunk, size = [], 0
    if chunk:
        yield chunk
