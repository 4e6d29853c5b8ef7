"""The formats in which two corpora were released: WritingPrompts and Plan-and-Write."""

import re
from pathlib import Path

from basics.errors import UserError
from stories.readers.records import NOT_A_STORY, RawRecord, Records, Skipped
from stories.readers.text_files import TextFile

_PAIR_NAME = re.compile(r"(.*)\.wp_(?:source|target)(?:\.gz)?")


def writing_prompts_pair(path: Path) -> tuple[Path, Path] | None:
    """The file of prompts and the file of stories, if `path` is either (Fan et al. 2018)."""
    if not (match := _PAIR_NAME.fullmatch(path.name)):
        return None
    return _beside(path, f"{match[1]}.wp_source"), _beside(path, f"{match[1]}.wp_target")


def _beside(path: Path, name: str) -> Path:
    for half in (path.with_name(name), path.with_name(f"{name}.gz")):
        if half.exists():
            return half
    raise UserError(f"{path} is half of a WritingPrompts pair. Put {name} beside it.")


def read_writing_prompts(prompts: Path, stories: Path, already_read: set[Path]) -> Records:
    """Read a pair only once, even if both of its halves are named."""
    if stories.resolve() in already_read:
        return
    already_read.add(stories.resolve())
    files = TextFile(prompts), TextFile(stories)
    # One line lost anywhere would give every later story the wrong prompt, so count first.
    counts = [max((n for n, line in file.lines() if line.strip()), default=0) for file in files]
    if counts[0] != counts[1]:
        raise UserError(
            f"{prompts} has {counts[0]:,} lines and {stories} has {counts[1]:,}, so they do not"
            " pair up. One of them may be truncated. Download both again."
        )
    for (_, prompt), (number, story) in zip(files[0].lines(), files[1].lines(), strict=False):
        if prompt.strip() or story.strip():
            yield RawRecord(
                {"prompt": prompt, "story": story}, str(stories), number, tokenised=True
            )


def is_plan_and_write(file: TextFile) -> bool:
    lines = [line for line in file.head.split("\n", 20)[:20] if line.strip()]
    return 2 * sum(map(_has_markers, lines)) > len(lines)


def read_plan_and_write(file: TextFile) -> Records:
    for number, line in file.lines():
        if _has_markers(line):
            yield RawRecord(plan_and_write_fields(line), file.name, number, tokenised=True)
        elif line.strip():
            yield Skipped(NOT_A_STORY, "The line lacks <EOT> or <EOL>.", file.name, number)


def plan_and_write_fields(line: str) -> dict[str, object]:
    """Parse `title <EOT> keywords <EOL> </s> sentence </s> sentence` (Yao et al. 2019).

    The keywords are not kept, because they are neither events nor GraphPlan's phrases.
    """
    text = line.split("<EOL>", 1)[-1].strip()
    story = text.removeprefix("</s>").split("</s>") if "</s>" in text else text
    return {"title": line.partition("<EOT>")[0] if "<EOT>" in line else None, "story": story}


def _has_markers(line: str) -> bool:
    return "<EOL>" in line.partition("<EOT>")[2]
