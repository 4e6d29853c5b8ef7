"""Two corpora's own formats: WritingPrompts' pair of files, and Plan-and-Write."""

import re
from collections.abc import Iterator
from itertools import zip_longest
from pathlib import Path

from basics.errors import UserError
from stories.readers import records
from stories.readers.cleaning import detokenise
from stories.readers.results import NOT_A_STORY, Found, Skipped
from stories.readers.source import Source

_PAIR_NAME = re.compile(r"(.*)\.wp_(?:source|target)(?:\.gz)?")


def writing_prompts_pair(path: Path) -> tuple[Path, Path] | None:
    """The prompts and the stories, if this file is either (Fan et al. 2018)."""
    if not (match := _PAIR_NAME.fullmatch(path.name)):
        return None
    return _half(path, f"{match[1]}.wp_source"), _half(path, f"{match[1]}.wp_target")


def _half(path: Path, name: str) -> Path:
    for half in (path.with_name(name), path.with_name(f"{name}.gz")):
        if half.exists():
            return half
    raise UserError(f"{path} is half of a WritingPrompts pair. Put {name} beside it.")


def read_writing_prompts(prompts: Source, stories: Source) -> Iterator[Found | Skipped]:
    # One line lost anywhere would give every later story the wrong prompt, so count first.
    counts = [_last_line(source) for source in (prompts, stories)]
    if counts[0] != counts[1]:
        raise UserError(
            f"{prompts.name} has {counts[0]:,} lines and {stories.name} has {counts[1]:,}, so they"
            " do not pair up. One may be truncated; download both again."
        )
    pairs = zip_longest(prompts.lines(), stories.lines(), fillvalue=(0, ""))
    for (_, prompt), (number, story) in pairs:
        if prompt.strip() or story.strip():
            yield records.build(
                {"prompt": prompt, "story": story}, stories.name, number, tokenised=True
            )


def _last_line(source: Source) -> int:
    return max((number for number, line in source.lines() if line.strip()), default=0)


def is_plan_and_write(source: Source) -> bool:
    lines = [line for line in source.head.split("\n", 20)[:20] if line.strip()]
    return 2 * sum("<EOL>" in line.partition("<EOT>")[2] for line in lines) > len(lines)


def read_plan_and_write(source: Source) -> Iterator[Found | Skipped]:
    """`title <EOT> keywords <EOL> </s> sentence </s> sentence` (Yao et al. 2019).

    The keywords are not kept: they are neither events nor GraphPlan's phrases.
    """
    for number, line in source.lines():
        title, _, rest = line.partition("<EOT>")
        _, marked, text = rest.partition("<EOL>")
        if marked:
            story = [detokenise(part) for part in text.split("</s>")] if "</s>" in text else text
            yield records.build(
                {"title": title, "story": story}, source.name, number, tokenised=True
            )
        elif line.strip():
            yield Skipped(NOT_A_STORY, "The line lacks <EOT> or <EOL>.", source.name, number)
