"""Read stories from the files that people have. Every command reads through the same three steps.

1. A file is opened as text (`text_files`) or as tables of cells (`delimited`, `binary_tables`).
2. Its format's reader finds the fields of each story and yields them as a `RawRecord`. To add a
   layout, write such a reader and choose it in `formats`. Rows of any format then pass through
   `rows`, which joins the parts of a story, and `chats`.
3. `read` cleans each record into a `Story` to train on, and `read_rows` also takes prompts alone.
   `read_texts` leaves the text as it is, for commands that measure it.
"""

from stories.readers.corpora import read, read_rows
from stories.readers.records import Found, FoundPrompt, Skipped
from stories.readers.splits import given_parts
from stories.readers.texts import StoryText, read_texts

__all__ = [
    "Found",
    "FoundPrompt",
    "Skipped",
    "StoryText",
    "given_parts",
    "read",
    "read_rows",
    "read_texts",
]
