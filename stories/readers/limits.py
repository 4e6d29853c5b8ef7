"""Sizes past which input is refused. WritingPrompts' stories average under 4,000 characters."""

from dataclasses import dataclass

from basics.errors import UserError


@dataclass(frozen=True)
class Limit:
    subject: str
    most: int
    unit: str
    remedy: str

    def check(self, size: float, where: str) -> None:
        if size > self.most:
            raise self.error(where)

    def error(self, where: str) -> UserError:
        limit = f"{self.most:,} {self.unit}"
        return UserError(f"{where}: the {self.subject} is past the limit of {limit}. {self.remedy}")


_SPLIT = "Split it or remove it. If it is several stories, --columns can say how they are laid out."
_ONE_EACH = "Put each story on a line or row of its own."

STORY_CHARACTERS = Limit("story", 200_000, "characters", _SPLIT)
STORY_SENTENCES = Limit("story", 10_000, "sentences", _SPLIT)
JOINED_ROWS = Limit(
    "story that these rows make", 200_000, "characters", "--columns id=none keeps each row apart."
)
RECORD_CHARACTERS = Limit("record", 2_000_000, "characters", _ONE_EACH)
COLUMNS = Limit("row", 20_000, "columns", _ONE_EACH)
JSON_OBJECT = Limit("JSON object", 100_000_000, "characters", "Save it as JSON Lines.")
JSON_DEPTH = Limit("JSON", 32, "levels of nesting", "Give a flat list of stories.")
_UNPACKING = Limit("unpacked file", 200, "times its size", "If you trust it, unpack it first.")


def check_unpacking(packed_bytes: int, unpacked_bytes: int, where: str) -> None:
    """Prose packs about three to one, so a large file that packs far better is not stories."""
    if unpacked_bytes > 16_000_000:
        _UNPACKING.check(unpacked_bytes / packed_bytes, where)
