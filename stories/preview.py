"""How a corpus came out of the readers, shown so that a layout they do not know is noticed."""

import re
from collections import Counter
from dataclasses import dataclass, field
from statistics import median_low
from typing import Any

from basics.errors import excerpt
from basics.terminal import say, warn
from stories.readers import Found, FoundPrompt
from stories.readers.text_files import MOJIBAKE

SENTENCES_SHOWN, MARKS_SHOWN = 6, 3
RECURRING_SHARE = 0.05

# Tags, entities, escapes, rules, Markdown, and lists or objects written out. Not `[MALE]`, which
# stands for a name.
_MARKUP = re.compile(
    r"<[/|]?[A-Za-z][\w|/-]{0,30}(?:>| \w+=)|\[/?(?!MALE|FEMALE|NEUTRAL)[A-Z_]{2,30}\]|&#?\w{2,8};"
    r"""|\\[nu]|\*\*|##|==|__|@@|~~|\{\{|\||\]\(|['"][,:] ['"\[{]"""
)
# Lost characters, another alphabet read as Windows-1252, and Python's escapes of bytes.
_NOT_TEXT = re.compile(rf"\ufffd|{MOJIBAKE.pattern}|[À-ÿ]{{5}}|\\x[0-9a-f]{{2}}")
_LONGEST_MEAN_WORD = 30


@dataclass
class Preview:
    first: Found | None = None
    first_prompt: FoundPrompt | None = None
    lengths: Counter[int] = field(default_factory=Counter)
    """How many stories have each number of sentences."""
    marks: Counter[str] = field(default_factory=Counter)
    """How many stories have each piece of markup."""
    garbled: int = 0
    first_garbled: Found | None = None
    assumed: dict[str, str] = field(default_factory=dict)
    """Each reading of an ambiguous layout, with the first file that was read so."""

    def add(self, found: Found) -> None:
        text = found.story.text
        self.first = self.first or found
        self.lengths[len(found.story.sentences)] += 1
        self.marks.update(set(_MARKUP.findall(text)))
        is_unspaced = len(text) > _LONGEST_MEAN_WORD * (text.count(" ") + 1)
        if is_unspaced or ((not text.isascii() or "\\" in text) and _NOT_TEXT.search(text)):
            self.garbled += 1
            self.first_garbled = self.first_garbled or found
        if found.assumed:
            self.assumed.setdefault(found.assumed, found.file)

    def add_prompt(self, found: FoundPrompt) -> None:
        self.first_prompt = self.first_prompt or found

    def show(self) -> None:
        if self.first is None:
            found = self.first_prompt
            assert found is not None
            say(f"The first prompt, from {found.file}:{found.line}: {excerpt(found.row.text, 200)}")
            say(f"Its other columns: {excerpt(list(found.row.columns), 200)}")
            return
        story = self.first.story
        lines = [f"The first story, from {self.first.file}:{self.first.line}:"]
        lines += [f"  {k}: {v}" for k, v in (("Title", story.title), ("Prompt", story.prompt)) if v]
        lines += [f"  {n}. {s}" for n, s in enumerate(story.sentences[:SENTENCES_SHOWN], start=1)]
        if (more := len(story.sentences) - SENTENCES_SHOWN) > 0:
            lines.append(f"  and {more:,} more")
        say(
            "\n".join(
                [lines[0], *(f"{line[:200]}{'...' * (len(line) > 200)}" for line in lines[1:])]
            )
        )
        spread = "Sentences per story: fewest {least:,}, median {median:,}, most {most:,}."
        say(spread.format(**self._spread()))
        for note in self._notes():
            say(note)
        for warning in self._warnings():
            warn(warning)

    def as_dict(self) -> dict[str, Any]:
        return {"sentences": self._spread(), "assumed": self._notes(), "warnings": self._warnings()}

    def _spread(self) -> dict[str, int]:
        lengths = sorted(self.lengths.elements()) or [0]
        return {"least": lengths[0], "median": median_low(lengths), "most": lengths[-1]}

    def _notes(self) -> list[str]:
        return [f"{file}: {assumed}" for assumed, file in self.assumed.items()]

    def _warnings(self) -> list[str]:
        warnings, total = [], self.lengths.total()
        if 2 * self.lengths[1] > total:
            warnings.append(
                f"{self.lengths[1]:,} of {total:,} stories have one sentence. If rows are parts of "
                "stories, name what they share with --columns id=COLUMN; if lines are, give "
                "--columns story=paragraph or story=file."
            )
        often = max(min(2, total), RECURRING_SHARE * total)
        common = sorted(self.marks.items(), key=lambda mark: (-mark[1], mark[0]))[:MARKS_SHOWN]
        if marks := [f"{mark!r} in {count:,}" for mark, count in common if count >= often]:
            warnings.append(
                f"Markup recurs: {', '.join(marks)} of {total:,} stories. A model would learn to "
                "write it, so remove it from the file first."
            )
        if found := self.first_garbled:
            warnings.append(
                f"{self.garbled:,} of {total:,} stories hold bytes that are not text, the first at "
                f"{found.file}:{found.line} ({excerpt(found.story.text)}). Check its format, "
                "and save it as UTF-8."
            )
        return warnings
