"""What a story is asked for with."""

from contextlib import suppress
from typing import Any, Literal, Self

from pydantic import AliasChoices, BaseModel, ConfigDict, Field, ValidationError

from stories.story import Message, Story, heading, if_set

InputKind = Literal["opening", "title", "prompt"]


class Prompt(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, serialize_by_alias=True)

    id: str | None = if_set()
    text: str = Field(validation_alias=AliasChoices("text", "prompt"), serialization_alias="prompt")
    """Of a conversation, the user's last turn."""
    kind: InputKind = Field("prompt", exclude_if=lambda kind: kind == "prompt")
    messages: list[Message] | None = if_set()
    outline: list[str] | None = if_set()
    words: int | None = if_set()
    """The length of the story that is wanted."""
    columns: dict[str, Any] = {}
    """The other columns of its row, which rewards may read."""
    story: Story | None = if_set()
    """The real story, if the data has one."""

    @classmethod
    def of(cls, story: Story, kind: InputKind) -> Self:
        """A story's opening, or else its prompt or title, which is empty if it has neither."""
        named = {name: value for name in ("id", "title") if (value := getattr(story, name))}
        columns = named | (story.columns or {})
        if kind == "opening":
            return cls(text=story.sentences[0], kind=kind, columns=columns, story=story)
        return cls(
            text=heading(story),
            kind="prompt" if story.prompt else "title",
            messages=story.messages,
            outline=story.outline,
            words=(story.words or len(story.text.split())) if story.outline else None,
            columns=columns,
            story=story,
        )

    @property
    def first(self) -> int:
        """The index of the first sentence that the model writes."""
        return int(self.kind == "opening")


Row = Story | Prompt
"""A row of a corpus. A corpus has either stories or prompts without them."""


def parse_row(line: str | bytes) -> Row:
    """A line of a prepared corpus."""
    try:
        return Story.model_validate_json(line)
    except ValidationError as error:
        if any(
            each["loc"] == ("sentences",) and each["type"] == "missing" for each in error.errors()
        ):
            with suppress(ValidationError):
                return Prompt.model_validate_json(line)
        raise
