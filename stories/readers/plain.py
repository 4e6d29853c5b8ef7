"""Records from plain text, in which a story is a line, a paragraph, the file, or marked off."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import groupby, pairwise

from basics.errors import UserError
from stories.readers import markers
from stories.readers.columns import ReadOptions
from stories.readers.limits import STORY_CHARACTERS
from stories.readers.records import TRAILING_BLANK, RawRecord, Records, Skipped
from stories.readers.releases import is_plan_and_write, plan_and_write_fields, writing_prompts_pair
from stories.readers.text_files import NumberedLine, TextFile
from stories.readers.trimmings import take_title
from stories.sentences import ends_sentence, split

_SAMPLE_LINES = 200
_WIDEST_WRAP = 120
_LONGEST_TITLE_WORDS = 10
# In a folder, fewer lines than this are taken for one story's paragraphs.
_FEWEST_LISTED = 5
# With fewer stories than this, a blank line between each two may well be an empty story.
_FEWEST_SPACED = 3
# Rules that are more lines apart than this part the sections of a list, not its stories.
_MOST_PARTED = 60
_UNITS = ("line", "paragraph", "heading", "file")
_RULE = re.compile(rf"\s*+(?:(?:[-=*_#~@+]\s*+){{3,}}|{markers.AROUND_TEXT.pattern})\s*")
_SEPARATING_LINE = re.compile(rf"^(?:{_RULE.pattern}|<[^<>\s]+>|\[[A-Z_ ]+\]|(?i:the end\.?))\s*$")


def read_every_line(file: TextFile) -> Records:
    """A system's output, in which a blank line is an empty story unless it only adds spacing."""
    lines = [(number, line.strip()) for number, line in file.lines()]
    filled = [number for number, line in lines if line]
    last = max(filled, default=0)
    is_spaced = len(filled) >= _FEWEST_SPACED and filled == list(range(1, last + 1, 2))
    has_markers, prompts = is_plan_and_write(file), {}
    with suppress(UserError):  # The stories of WritingPrompts can be measured without the prompts.
        if pair := writing_prompts_pair(file.path):
            prompts = dict(TextFile(pair[0]).lines())
    for number, line in lines[: last : 2 if is_spaced else 1]:
        fields = plan_and_write_fields(line) if has_markers else {"story": line}
        yield RawRecord({**fields, "prompt": prompts.get(number)}, file.name, number)
    for number, _ in lines[last:]:
        yield Skipped(TRAILING_BLANK, "No story follows this line.", file.name, number)


def read_lines(
    lines: Iterable[NumberedLine], head: str, file: str, options: ReadOptions
) -> Records:
    """The layout is told from the `head`, unless the options give it."""
    separator = None if options.passage else _separator(head, options.in_folder)
    unit = options.passage or ("file" if separator else _guess_unit(head, options.in_folder))
    is_whole_file = options.in_folder and unit == "file"
    is_sure = options.passage or is_whole_file or separator not in (None, _SEPARATING_LINE)
    others = " or ".join(f"story={other}" for other in _UNITS if separator or other != unit)
    taken = "between each two separating lines" if separator else f"from each {unit}"
    assumed = None if is_sure else f"A story is read {taken}. Otherwise, give --columns {others}."
    for passage in _passages(lines, file, unit, separator):
        title, story = take_title("".join(texts := [text for _, text in passage]))
        if not title and _starts_with_title(texts):
            title, story = texts[0].lstrip("# "), "".join(texts[1:])
        fields = {"title": title or None, "story": story}
        yield RawRecord(fields, file, passage[0][0], assumed=assumed)


def _separator(head: str, in_folder: bool) -> re.Pattern[str] | None:
    """What stands between stories that may have several lines and paragraphs each."""
    if markers.AROUND_TEXT.search(head):
        return markers.AROUND_TEXT
    lines = [line for line in head.split("\n") if line.strip()][:_SAMPLE_LINES]
    for marker in (markers.AT_LINE_END, markers.AT_LINE_START):
        # One on every line parts nothing that the lines do not.
        if 0 < sum(bool(marker.search(line)) for line in lines) < 0.9 * len(lines):
            return marker
    # A rule under a title only underlines it. In a file of one story, rules part its scenes.
    parting = sum(
        bool(_SEPARATING_LINE.match(line)) and ends_sentence(before)
        for before, line in pairwise(lines[:-1])
    )
    return _SEPARATING_LINE if not in_folder and parting * _MOST_PARTED > len(lines) else None


def _guess_unit(head: str, in_folder: bool) -> str:
    sample = [line.strip() for line in head.strip().split("\n")[:_SAMPLE_LINES]]
    sample = [markers.remove_markers(line, filler=" ").strip() for line in sample]
    lines = [line for line in sample if not is_break(line)]
    paragraphs = sum(not is_gap for is_gap, _ in groupby(sample, is_break))
    # A line that is a story by itself has several sentences, and is not cut short by wrapping.
    whole = sum(
        len(split(line)) > 1 and (ends_sentence(line) or len(line) > _WIDEST_WRAP) for line in lines
    )
    if in_folder and len(head) <= STORY_CHARACTERS.most:
        is_list = paragraphs == 1 and len(lines) >= _FEWEST_LISTED and whole >= 0.9 * len(lines)
        return "line" if is_list else "file"
    if whole > 0.6 * len(lines):
        return "line"
    return "paragraph" if paragraphs > 1 or _is_wrapped(lines) else "line"


def _is_wrapped(lines: Sequence[str]) -> bool:
    if not lines or max(map(len, lines)) > _WIDEST_WRAP or not ends_sentence(lines[-1]):
        return False
    return 2 * sum(not ends_sentence(line) for line in lines[:-1]) >= len(lines) - 1


def _passages(
    lines: Iterable[NumberedLine], file: str, unit: str, separator: re.Pattern[str] | None
) -> Iterator[list[NumberedLine]]:
    passage: list[NumberedLine] = []
    size = 0
    for number, line in lines:
        for piece, text in enumerate(separator.split(line) if separator else [line]):
            is_gap = is_break(text)
            ends_paragraph = unit == "paragraph" and is_gap and not _is_only_heading(passage)
            if passage and (unit == "line" or piece or ends_paragraph):
                yield passage
                passage, size = [], 0
            if not is_gap or (passage and passage[-1][1] != "\n"):
                passage.append((number, "\n" if is_gap else text))
                size += len(text)
                STORY_CHARACTERS.check(size - 1, f"{file}, line {passage[0][0]}")
    if passage:
        yield passage


def is_break(line: str) -> bool:
    return not line.strip() or (len(line) <= _WIDEST_WRAP and bool(_RULE.fullmatch(line)))


def is_heading(line: str) -> bool:
    text = line.strip()
    is_short = len(text.split()) <= _LONGEST_TITLE_WORDS
    return is_short and (text.startswith("# ") or (text[-1].isalnum() and len(split(text)) == 1))


def _is_only_heading(passage: Sequence[NumberedLine]) -> bool:
    """A title followed by a blank line still belongs to the story under it."""
    lines = [text for _, text in passage[:3] if text.strip()]
    return len(lines) == 1 and is_heading(lines[0])


def _starts_with_title(lines: Sequence[str]) -> bool:
    """A title is short, has no stop, and was not broken off for lack of room."""
    first, rest = lines[0].strip(), [line.strip() for line in lines[1:] if line.strip()]
    if not rest or not is_heading(first):
        return False
    has_room = len(first) + 1 + len(rest[0].split()[0]) < max(map(len, rest)) * 0.8
    return first[0] == "#" or not lines[1].strip() or (has_room and not rest[0][0].islower())
