"""What `prepare` kept, dropped and noticed."""

import json
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any

from basics.errors import UserError
from stories.corpus import FORMAT, PARTS, Part
from stories.preview import Preview
from stories.prompt import Row
from stories.readers import Skipped
from stories.readers.records import BAD_ANNOTATION, BAD_ORDER
from stories.story import ORDERS, Story

PLACES_SHOWN = 3


@dataclass
class PreparationReport:
    settings: dict[str, Any]
    kept: Counter[Part] = field(default_factory=Counter)
    dropped: list[Skipped] = field(default_factory=list)
    noticed: list[Skipped] = field(default_factory=list)
    """Stories that were kept, with what may be wrong with them."""
    order: Counter[str] = field(default_factory=Counter)
    sentences: int = 0
    without_event: int = 0
    preview: Preview = field(default_factory=Preview)
    added_windows: int = 0
    made_flashbacks: int = 0

    def count_annotations(self, story: Row) -> None:
        if not isinstance(story, Story):
            return
        self.order.update(story.order or ())
        self.sentences += len(story.sentences)
        self.without_event += sum(not event.verb for event in story.events or ())

    def shares(self) -> dict[str, float]:
        return {label: round(self.order[label] / (self.order.total() or 1), 4) for label in ORDERS}

    def to_json(self) -> str:
        def listed(entries: list[Skipped]) -> dict[str, Any]:
            return {
                reason: {
                    "count": len(group),
                    "where": [{"file": e.file, "line": e.line, "detail": e.detail} for e in group],
                }
                for reason, group in _by_reason(entries).items()
            }

        added = self.added_windows + self.made_flashbacks
        fields = {
            "format": FORMAT,
            "settings": self.settings,
            "read": self.kept.total() - added + len(self.dropped),
            "kept": {part: self.kept[part] for part in PARTS},
            "order_shares": self.shares(),
            "sentences": self.sentences,
            "share_without_event": round(self.without_event / (self.sentences or 1), 4),
            "reading": self.preview.as_dict(),
            "warnings": listed(self.noticed),
            "dropped": listed(self.dropped),
        }
        return json.dumps(fields, indent=1) + "\n"

    def summary(self) -> str:
        parts = ", ".join(f"{self.kept[part]:,} {part}" for part in PARTS)
        shares = ", ".join(f"{share:.1%} {label}" for label, share in self.shares().items())
        eventless = self.without_event / (self.sentences or 1)
        rows = "stories" if self.sentences else "prompts without stories"
        added = {"Windows of long stories": self.added_windows, "Flashbacks": self.made_flashbacks}
        additions = "".join(f" {kind} add {count:,}." for kind, count in added.items() if count)
        return "\n".join(
            [
                f"Kept {self.kept.total():,} {rows}: {parts}.{additions}",
                *[f"Order: {shares}. Sentences without an event: {eventless:.1%}."]
                * bool(self.sentences),
                *describe("Dropped", self.dropped),
                *describe("Warning: kept", self.noticed),
            ]
        )


def describe(verb: str, entries: list[Skipped]) -> list[str]:
    """A line for each reason, with its count and first places."""
    lines = []
    for reason, group in _by_reason(entries).items():
        places = ", ".join(f"{entry.file}:{entry.line}" for entry in group[:PLACES_SHOWN])
        more = ", ..." if len(group) > PLACES_SHOWN else ""
        lines.append(f"{verb} {len(group):,} ({reason}): {places}{more}. First: {group[0].detail}")
    return lines


def refuse_wrong_annotations(skipped: list[Skipped]) -> None:
    """Stop at a wrong annotation, instead of dropping a story that somebody has labelled."""
    for entry in skipped:
        if entry.reason in (BAD_ORDER, BAD_ANNOTATION):
            raise UserError(
                f"{entry.file}, line {entry.line}: {entry.detail} Correct it, or run "
                "`analepsis prepare`, which sets such stories aside."
            )


def _by_reason(entries: list[Skipped]) -> dict[str, list[Skipped]]:
    groups = defaultdict(list)
    for entry in entries:
        groups[entry.reason].append(entry)
    return groups
