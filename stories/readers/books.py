"""Plain text laid out as a book: Project Gutenberg's, or any with a title over each story."""

import re
from collections.abc import Iterable, Iterator
from itertools import groupby, pairwise, takewhile

from stories.readers.columns import ReadOptions
from stories.readers.headings import Block, is_section, read_blocks
from stories.readers.markers import AROUND_TEXT
from stories.readers.plain import is_break, is_heading
from stories.readers.records import Records
from stories.readers.text_files import NumberedLine, TextFile
from stories.story import squeeze

_START = re.compile(r"^ *\*{3} ?START OF TH(?:E|IS) PROJECT GUTENBERG", re.MULTILINE)
_END = re.compile(r"[* ]*END OF (?:THE |THIS )?PROJECT GUTENBERG", re.IGNORECASE)
_NOT_TEXT = re.compile(
    r"\[(?:Illustration|Footnote|Sidenote|Picture)[^\[\]]*\]|\[\d{1,3}\]|(?<!\w)_|_(?!\w)"
)
_LONGEST_TITLE = 100


def is_book(file: TextFile, options: ReadOptions) -> bool:
    if options.passage in ("line", "paragraph"):
        return False
    if options.passage == "heading" or _START.search(file.head):
        return True
    if options.passage or options.in_folder or AROUND_TEXT.search(file.head):
        return False
    blocks = _blocks(enumerate(file.head.split("\n")))
    if not (first := next(blocks, None)) or not first.level:
        return False
    # Titled stories of one paragraph each need no more than the plain reader, which streams them.
    rest = list(blocks)
    has_parts = any(not (a.level or b.level) for a, b in pairwise(rest))
    headings = [block.text for block in rest if block.level]
    return bool(headings) and (has_parts or all(map(is_section, headings)))


def read_book(file: TextFile, options: ReadOptions) -> Records:
    """Gutenberg's header and licence are left out, from each book if several were joined."""
    lines, title = file.lines(), None
    if not _START.search(file.head):
        yield from read_blocks(_blocks(lines), file.name, options)
    for _, line in lines:
        if line.startswith("Title:"):
            title = line.removeprefix("Title:").strip()
        elif _START.match(line):
            while not line.rstrip().endswith("*") and line.strip():  # A long title wraps.
                _, line = next(lines, (0, ""))
            body = takewhile(lambda numbered: not _END.match(numbered[1]), lines)
            yield from read_blocks(_blocks(body), file.name, options, title)


def _blocks(lines: Iterable[NumberedLine]) -> Iterator[Block]:
    """A heading under two blank lines ranks above one that stands as close as a paragraph."""
    is_spaced = True
    for is_gap, group in groupby(lines, lambda line: is_break(line[1])):
        numbers, texts = zip(*group, strict=True)
        if is_gap:
            is_spaced = is_spaced or len(texts) > 1
        elif text := squeeze(_NOT_TEXT.sub("", " ".join(texts))):
            level = (1 if is_spaced else 2) if _is_title(text, len(texts), is_spaced) else 0
            yield Block(numbers[0], text, level)
            is_spaced = False


def _is_title(text: str, lines: int, is_spaced: bool) -> bool:
    if len(text) > _LONGEST_TITLE or not (text[0].isupper() or text[0].isdigit()):
        return False
    if is_section(text) and (text.isupper() or lines > 1 or len(text.split()) <= 2):
        return True
    # Older books end a title with a stop. In the midst of the text, such a line is a shout.
    return (text.isupper() and is_spaced) or (lines == 1 and is_heading(text))
