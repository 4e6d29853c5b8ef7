"""Stories in chat and instruction sets: the assistant tells one, and the user's turn prompts it."""

from dataclasses import replace
from itertools import cycle

from stories.prompt import Prompt
from stories.readers.cells import listed, scalar_text
from stories.readers.columns import ReadOptions, has_text, name_key
from stories.readers.records import NO_TEXT, NOT_A_STORY, RawRecord, Records, Skipped

Turn = tuple[str, str]
"""Who speaks (`system`, `user`, `assistant` or `other`), and the text."""

_ROLES = {
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("user", "human", "prompter"), "user"),
    **dict.fromkeys(("assistant", "gpt", "chatgpt", "bot", "model", "ai"), "assistant"),
}
_SMALL_TALK_WORDS = 30
_ROLE_KEYS, _TEXT_KEYS = ("role", "from", "speaker"), ("content", "value", "text", "parts")


def read_chats(records: Records, options: ReadOptions) -> Records:
    """Records that hold a chat become its stories, and the others pass."""
    for record in records:
        if isinstance(record, RawRecord) and (turns := _turns_of(record)):
            yield from _stories(record, turns, options)
        else:
            yield record


def turns_in(value: object) -> list[Turn]:
    """The turns of a list of messages, or none if it is something else."""
    if not isinstance(value, list) or not all(isinstance(item, dict) for item in value):
        return []
    found = [_turns_in_message(item) for item in value]
    turns = [turn for turns in found for turn in turns]
    return turns if all(found) and any(role in ("user", "assistant") for role, _ in turns) else []


def as_prompt(messages: object) -> Prompt | None:
    """A list of messages as a prompt, which ends with the user's last turn."""
    turns = [turn for turn in turns_in(messages) if turn[0] != "other"]
    while turns and turns[-1][0] != "user":
        turns.pop()
    told = [{"role": role, "content": text} for role, text in turns]
    return Prompt(text=turns[-1][1], messages=told) if turns else None


def _turns_of(record: RawRecord) -> list[Turn]:
    fields = record.fields
    reply = listed(fields.get("messages", fields.get("story")))
    if isinstance(reply, dict) and all(isinstance(column, list) for column in reply.values()):
        # Older releases of `datasets` store a list of objects as an object of lists.
        reply = [dict(zip(reply, row, strict=True)) for row in zip(*reply.values(), strict=False)]
    # TRL's sets divide the turns between `prompt` and `completion`.
    asking, replying = turns_in(listed(fields.get("prompt"))), turns_in(reply)
    if not replying and isinstance(reply, list) and "messages" in fields:
        are_plain = all(isinstance(turn, str) for turn in reply)
        return list(
            zip(cycle(("user", "assistant") if are_plain else ["other"]), map(_text, reply))
        )
    if asking and not replying:
        return [*asking, ("assistant", _text(reply))] if "story" in fields else asking
    return asking + replying


def _turns_in_message(message: dict[str, object]) -> list[Turn]:
    if role := next((message[key] for key in _ROLE_KEYS if key in message), None):
        return [(_ROLES.get(name_key(str(role)), "other"), _text(message))]
    # Without a role, it may be an exchange: {"human": ..., "assistant": ...}.
    turns = [(_ROLES.get(name_key(name), "other"), _text(said)) for name, said in message.items()]
    return turns if sorted(role for role, _ in turns) == ["assistant", "user"] else []


def _text(content: object) -> str:
    if isinstance(content, dict):
        return _text(next((content[key] for key in _TEXT_KEYS if key in content), None))
    return "\n\n".join(map(_text, content)) if isinstance(content, list) else scalar_text(content)


def _stories(record: RawRecord, turns: list[Turn], options: ReadOptions) -> Records:
    """A system's output has one story a row, so only its last reply counts."""
    prompt, replies = scalar_text(record.fields.get("prompt")), []
    others = {name: value for name, value in record.fields.items() if name != "messages"}
    messages = [{"role": role, "content": text} for role, text in turns]
    if options.prompts and (options.skips_stories or _only_asks(record, turns)):
        yield replace(record, fields=others | {"prompt": messages})
        return
    for at, (role, text) in enumerate(turns):
        if role == "user":
            prompt = text
        elif role == "assistant":
            replies.append((prompt, text, at))
    if not replies:
        yield Skipped(NO_TEXT, "The chat has no turn by the assistant.", record.file, record.line)
    longest = max((len(text) for _, text, _ in replies), default=0)
    for prompt, text, at in replies[-1:] if options.verbatim else replies:
        if options.verbatim or 2 * len(text) >= longest or len(text.split()) > _SMALL_TALK_WORDS:
            asked = as_prompt(messages[:at])
            asked = asked or as_prompt([*messages[:at], {"role": "user", "content": prompt}])
            chat = asked.messages if prompt and asked else None
            yield replace(record, fields=others | {"prompt": prompt, "story": text, "chat": chat})
        else:
            detail = "The reply is short, and under half as long as the chat's longest."
            yield Skipped(NOT_A_STORY, detail, record.file, record.line)


def _only_asks(record: RawRecord, turns: list[Turn]) -> bool:
    """Replies within a `prompt` are examples or history, and not stories to learn."""
    return not has_text(record.fields) or all(role != "assistant" for role, _ in turns)
