"""Sizes past which input is refused. WritingPrompts' stories average under 4,000 characters."""

from basics.errors import UserError

MAX_STORY_CHARACTERS = 200_000
MAX_STORY_SENTENCES = 10_000
MAX_COLUMNS = 20_000

# A line, a table's cell or a JSON list's item: one story with its annotations and escapes.
MAX_RECORD_CHARACTERS = 2_000_000

# A JSON file that is one object, and not a list, has to be parsed whole.
MAX_JSON_OBJECT_CHARACTERS = 100_000_000
MAX_JSON_DEPTH = 32

# Prose packs about three to one. Small files may pack as well as they like.
MAX_PACKING_RATIO = 200
ALWAYS_UNPACKED_BYTES = 16_000_000


def check_story(characters: int, where: str, sentences: int = 0) -> None:
    for size, limit, unit in (
        (characters, MAX_STORY_CHARACTERS, "characters"),
        (sentences, MAX_STORY_SENTENCES, "sentences"),
    ):
        if size > limit:
            raise UserError(
                f"{where}: the story is past the limit of {limit:,} {unit}."
                " Split it into shorter stories, or remove it."
            )


def check_record(characters: int, where: str) -> None:
    if characters > MAX_RECORD_CHARACTERS:
        raise UserError(
            f"{where}: the record is past the limit of {MAX_RECORD_CHARACTERS:,} characters."
            " Put each story on a line or row of its own."
        )


def check_columns(columns: int, where: str) -> None:
    if columns > MAX_COLUMNS:
        raise UserError(
            f"{where}: the row is past the limit of {MAX_COLUMNS:,} columns."
            " Put each story on a row of its own."
        )


def check_packing(packed: int, unpacked: int, where: str) -> None:
    if unpacked > max(ALWAYS_UNPACKED_BYTES, packed * MAX_PACKING_RATIO):
        raise UserError(
            f"{where} unpacks past the limit of {MAX_PACKING_RATIO} times its size, which stories"
            " do not. If you trust it, unpack it or export it as CSV first."
        )
