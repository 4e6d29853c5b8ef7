"""Stories from a document of headings and paragraphs, which is what Markdown and books become."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from basics.errors import excerpt
from stories.readers.columns import ReadOptions
from stories.readers.layouts import mostly
from stories.readers.records import FRONT_MATTER, NotACorpus, RawRecord, Records, Skipped
from stories.sentences import ends_sentence, split

_NUMBER = (
    r"(?:\d{1,3}|(?-i:[IVXLC]{1,7})|one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve"
    r"|\w{3,5}teen|(?:twen|thir|for|fif)ty|the \w+(?:st|nd|rd|th))"
)
_SECTION = re.compile(
    rf"(?:chapter|part|section|page|scene|book|act) {_NUMBER}\b.*"
    r"|(?:\d{1,3}|(?-i:[IVXLC]{1,7})|prologue|epilogue)?\.?",
    re.IGNORECASE,
)
_LIST_NUMBER = re.compile(r"^(?:\d{1,4}|[IVXLC]{1,7})[.)] ")
_LIST = re.compile(
    r"(?:(?:table|list) of )?(?:contents|(?:[\w-]+ )?illustrations|(?<=of )(?:plates|figures))"
    r"[.:]?",
    re.IGNORECASE,
)
_CAPTIONS_SOUGHT = 20
_FRONT_MATTER = re.compile(
    rf"{_LIST.pattern}|(?:preface|foreword|introduction|dedication"
    r"|credits|licen[cs]e|copyright|acknowledge?ments|about the \w+|index|glossary|bibliography"
    r"|appendix|(?:transcriber.s |author.s |foot)?notes?)[.:]?",
    re.IGNORECASE,
)
_CREDIT = re.compile(
    r"(?:licen[cs]e|author|illustrat\w+|translat\w+|source|language|copyright)s?:"
    r"|©|copyright\W+(?:c\W+)?\d|(?:produced|e-?text prepared|transcribed) by "
    r"|(?:the end|finis)\.?$",
    re.IGNORECASE,
)
_BYLINE = re.compile(r"(?i:(?:(?:written|illustrated|translated|edited|retold) )?by) [A-Z].{0,50}")
_BY_HEADING = "A story is read under each heading. --columns story=file reads a file as one."
_BY_SECTION = "Numbered sections are read as one story. --columns story=heading reads each as one."


class Block(NamedTuple):
    line: int
    text: str
    level: int = 0
    """1 for a top heading, more for a lower one, and 0 for a paragraph."""


@dataclass
class _Division:
    heading: Block
    paragraphs: list[str] = field(default_factory=list)


def read_blocks(
    document: Iterable[Block], file: str, options: ReadOptions, title: str | None = None
) -> Records:
    """A story lies under each heading of the top level that has several, or else is the file."""
    blocks: list[Block] = []
    assumed, last = None, Block(0, "")
    for block in _without_front_matter(document, file):
        if isinstance(block, Skipped):
            yield block
            continue
        is_subtitle = last.level and last.text.lower().startswith("chapter")
        if block.level and options.passage != "heading" and (is_subtitle or is_section(block.text)):
            assumed = _BY_SECTION if block.text else assumed
        else:
            blocks.append(block)
        last = block
    if all(block.level for block in blocks):
        raise NotACorpus(f"{file} has no text under its headings. Check that it is the right file.")

    levels = sorted({block.level for block in blocks} - {0})
    for level in {"file": [], "heading": levels[-1:]}.get(options.passage or "", levels):
        divisions = _divide(blocks, level)
        if len([each for each in divisions if _is_story(each, level, options)]) > 1:
            yield from (_record(each, level, file, options) for each in divisions)
            return
    title = title or (_title(blocks[0]) if blocks[0].level else None)
    text = "\n\n".join(block.text for block in blocks if not block.level)
    yield RawRecord({"title": title, "story": text}, file, blocks[0].line, assumed=assumed)


def is_section(heading: str) -> bool:
    return bool(_SECTION.fullmatch(heading))


def is_credit(text: str) -> bool:
    return bool(_CREDIT.match(text) or (_BYLINE.fullmatch(text) and not ends_sentence(text)))


def _without_front_matter(document: Iterable[Block], file: str) -> Iterator[Block | Skipped]:
    """A list of contents or of pictures may have headings of its own, so it lasts until prose."""
    sections: list[list[Block]] = [[]]
    for block in document:
        sections += [[]] * bool(block.level)
        sections[-1].append(block)
    listing = ""  # The heading of the list that may still be going on.
    for at, section in enumerate(sections):
        heading = section[0].text if section and section[0].level else ""
        if _FRONT_MATTER.fullmatch(heading):
            listing = heading.lower() if _LIST.fullmatch(heading) else ""
        elif not (listing and section[1:] and _goes_on(listing, section[1:], sections[at + 1 :])):
            listing = "" if section[1:] else listing
            yield from (block for block in section if not is_credit(block.text))
            continue
        yield Skipped(FRONT_MATTER, f"It is headed {excerpt(heading)}.", file, section[0].line)


def _goes_on(listing: str, paragraphs: list[Block], later: list[list[Block]]) -> bool:
    """A list's entries end no sentence, or are captions that the book's text has too."""
    if not any(ends_sentence(block.text) for block in paragraphs):
        return bool(later)
    text = " ".join(block.text for section in later for block in section)
    captions = [each.rstrip(".") for block in paragraphs for each in split(block.text)]
    return "contents" not in listing and mostly(captions[:_CAPTIONS_SOUGHT], text.__contains__)


def _divide(blocks: list[Block], level: int) -> list[_Division]:
    """The text under each heading of this level or a higher one, and any before the first."""
    divisions = [_Division(Block(blocks[0].line, ""))]
    for block in blocks:
        if not block.level:
            divisions[-1].paragraphs.append(block.text)
        elif block.level <= level:
            divisions.append(_Division(block))
    return [division for division in divisions if division.paragraphs]


def _is_story(division: _Division, level: int, options: ReadOptions) -> bool:
    return division.heading.level == level or options.passage == "heading"


def _record(
    division: _Division, level: int, file: str, options: ReadOptions
) -> RawRecord | Skipped:
    heading, text = division.heading, "\n\n".join(division.paragraphs)
    if not _is_story(division, level, options):
        detail = f"{excerpt(text)} stands above the stories' headings."
        return Skipped(FRONT_MATTER, detail, file, heading.line)
    assumed = None if options.passage else _BY_HEADING
    return RawRecord({"title": _title(heading), "story": text}, file, heading.line, assumed=assumed)


def _title(heading: Block) -> str:
    return _LIST_NUMBER.sub("", heading.text).removesuffix(".")
