"""Turn raw files into a prepared corpus, in two passes that each hold little in memory.

`gather` reads, filters and splits the stories, so bad input is found before a cluster starts.
`Gathered.write` then annotates them, with the built-in `map` or with one that uses a cluster.
"""

import hashlib
import math
import re
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

from basics.disk import explain_full_disk
from basics.errors import UserError, excerpt
from basics.files import new_folder, write_text
from basics.seeds import derive
from basics.terminal import progress
from stories.annotation import Annotator
from stories.corpus import PARTS, REPORT, Part, part_file
from stories.language import looks_english
from stories.readers import Found, Skipped, read
from stories.report import PreparationReport, describe
from stories.story import MADE_FLASHBACK, Story
from stories.windows import windows

ChunkMap = Callable[
    [Callable[[list[Story]], list[Story]], Iterable[list[Story]]], Iterable[list[Story]]
]

CHUNK_CHARACTERS = 100_000
"""The text in one unit of work, which takes about three seconds to parse."""


@dataclass(frozen=True)
class Sources:
    files: Sequence[Path] = ()
    """Stories to remove duplicates from and split."""
    parts: Mapping[Part, Sequence[Path]] = field(default_factory=dict)
    """In place of `files`, a corpus that is already split and is kept that way."""
    columns: str | None = None
    split: str = "90:5:5"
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

    def write(
        self, out: Path, annotator: Annotator, map_chunks: ChunkMap = map
    ) -> PreparationReport:
        """Annotate and write the corpus. `out` appears only once it is complete."""
        self.spool.seek(0)
        pieces = chunks(map(Story.model_validate_json, self.spool))
        total, done = len(self.parts), 0
        with new_folder(out) as folder, ExitStack() as stack:
            files = {
                part: stack.enter_context(part_file(folder, part).open("w", encoding="utf-8"))
                for part in PARTS
            }
            show = stack.enter_context(progress(total)) if self.needs_annotation else None
            for stories in map_chunks(annotator, pieces) if show else pieces:
                for story in stories:
                    files[self.parts[done]].write(story.model_dump_json() + "\n")
                    self.report.count_annotations(story)
                    done += 1
                if show:
                    show(done, f"annotated {done:,}/{total:,}")
            if self.flashbacks:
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
    settings |= (
        {"split": "given"} if sources.parts else {"split": sources.split, "seed": sources.seed}
    )
    settings |= {"flashbacks": True} if sources.flashbacks else {}
    settings |= {"window": sources.window} if sources.window else {}
    with ExitStack() as stack:
        with explain_full_disk(Path(tempfile.gettempdir())):
            spool = tempfile.TemporaryFile("w+", encoding="utf-8")  # noqa: SIM115
            stack.callback(_discard, spool)
            gathered = Gathered(spool, PreparationReport(settings), sources.flashbacks)
            for story, part in _select(sources, gathered.report):
                spool.write(story.model_dump_json() + "\n")
                gathered.parts.append(part)
                gathered.unannotated += 0 if story.annotated else len(story.text)
            spool.flush()
        gathered.report.kept.update(gathered.parts)
        if not gathered.parts:
            reasons = " ".join(describe("Dropped", gathered.report.dropped))
            raise UserError(f"No story is left to use. {reasons}")
        yield gathered


def _discard(spool: IO[str]) -> None:
    with suppress(OSError):  # Closing tries once more to write what a full disk has refused.
        spool.close()


def _select(sources: Sources, report: PreparationReport) -> Iterator[tuple[Story, Part]]:
    shares = _shares(sources.split)
    inputs: list[tuple[Part | None, Sequence[Path]]] = [*sources.parts.items()]
    readers = [
        (part, read(paths, sources.columns, sources.bare_events))
        for part, paths in inputs or [(None, sources.files)]
    ]
    seen: dict[str, tuple[Part, str, int]] = {}
    for given, found in ((part, found) for part, reader in readers for found in reader):
        if isinstance(found, Skipped):
            report.dropped.append(found)
            continue
        story, key = found.story, identity(found.story)
        if sources.max_words and (words := len(story.text.split())) > sources.max_words:
            report.dropped.append(_note(found, "over --max-words", f"It has {words:,} words."))
            continue
        if given != "train" and (story.id or "").endswith(MADE_FLASHBACK):
            # It retells a training story, and its own text could put it in the test split.
            report.dropped.append(_note(found, "made flashback", "--flashbacks makes it again."))
            continue
        part = given or _part_of(key, sources.seed, shares)
        if key in seen:
            first_part, file, line = seen[key]
            detail = f"The same text as {file}:{line}, in {first_part}."
            if not given:
                report.dropped.append(_note(found, "duplicate", detail))
                continue
            reason = "duplicate" if part == first_part else f"overlap of {part} with {first_part}"
            report.noticed.append(_note(found, reason, detail))
        seen.setdefault(key, (part, found.file, found.line))
        if not looks_english(story.text):
            report.noticed.append(_note(found, "not English", excerpt(story.text)))
        report.preview.add(found)
        story = story.model_copy(update={"id": story.id or key})
        # Held-out stories stay whole, so that figures can be compared with or without windows.
        pieces = windows(story, sources.window) if sources.window and part == "train" else [story]
        report.added_windows += len(pieces) - 1
        yield from ((piece, part) for piece in pieces)


def identity(story: Story) -> str:
    """A hash of the story's words, without case or punctuation, which duplicates share."""
    words = re.sub(r"\W+", "", story.text.casefold()) or story.text
    return hashlib.blake2b(words.encode(), digest_size=8).hexdigest()


def _part_of(key: str, seed: int, shares: Sequence[float]) -> Part:
    """A story's part depends on its text and the seed alone, so it stays as the corpus grows."""
    draw = derive(seed, "split", key) / 2**63 * sum(shares)
    return "train" if draw < shares[0] else "valid" if draw < shares[0] + shares[1] else "test"


def _shares(split: str) -> list[float]:
    try:
        shares = [float(share) for share in split.split(":")]
    except ValueError:
        shares = []
    if len(shares) != len(PARTS) or min(shares) < 0 or not 0 < sum(shares) < math.inf:
        raise UserError(f"--split takes three shares, such as 90:5:5, not {excerpt(split)}.")
    return shares


def _note(found: Found, reason: str, detail: str) -> Skipped:
    return Skipped(reason, detail, found.file, found.line)


def chunks(stories: Iterable[Story]) -> Iterator[list[Story]]:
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
