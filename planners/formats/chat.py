"""A chat model's own format: its template, any text in reply, and its own end token."""

import random
import re
from bisect import bisect
from dataclasses import replace
from itertools import accumulate, pairwise, zip_longest
from operator import add

import torch
from jinja2 import TemplateError

from basics.errors import UserError
from planners.constraints import Actions, Span
from planners.draft import Draft
from planners.formats.briefs import (
    EVENT_WORDS,
    Brief,
    for_outline,
    for_story,
    listed_events,
    tokens_for,
    words_for,
)
from planners.formats.format import Format, Layout
from planners.formats.lessons import lesson
from planners.models.manifest import Manifest
from planners.models.types import Network, Tokenizer
from planners.sequences import Output
from stories.outline import MAX_EVENT_CHARACTERS
from stories.prompt import Prompt, Row
from stories.sentences import split
from stories.story import Message, Sketch, Story, heading, letters, squeeze

INSTRUCTIONS = {"prompt": "{}", "title": 'Write a story called "{}".', "opening": "Write a story."}
"""What the user says for each kind of input. An opening is the start of the reply."""
REPLY = "\ue000"
"""Stands for a reply, to show what the template puts after one."""


class ChatFormat(Format):
    is_free = True

    def __init__(self, tokenizer: Tokenizer, manifest: Manifest, network: Network) -> None:
        super().__init__(tokenizer, manifest, network)
        if not tokenizer.chat_template:
            raise UserError(
                f"{network.name_or_path} has no chat template, which format=chat needs."
            )
        special = map(tokenizer.convert_ids_to_tokens, self.vocabulary.reserved)
        self._special = re.compile("|".join(map(re.escape, special)))
        self._tried: set[tuple[str, ...]] = {()}
        self._render([{"role": "user", "content": "Go."}])
        self._ends = end_tokens(tokenizer, network.generation_config.eos_token_id)

    def actions(self, size: int, device: torch.device) -> Actions:
        return Actions.free(self.vocabulary, self._ends, size, device)

    def sketch_layout(self, draft: Draft, sketch: Sketch | None = None) -> Layout:
        asked = Prompt(text="", messages=for_outline(Brief.of(draft.prompt, 0), draft.events, []))
        most = tokens_for(EVENT_WORDS * draft.events)
        return self.story_layout(replace(draft, prompt=asked, max_tokens=most))

    def read_outline(self, draft: Draft, output: Output) -> list[str]:
        """A reply that lists nothing leaves the prompt itself as the one event."""
        lines, pieces = self._reply(output).split("\n"), self.vocabulary.pieces
        events = listed_events("\n".join(lines), bool(output.cut))[: draft.events]
        events = events or [squeeze(draft.prompt.text)[:MAX_EVENT_CHARACTERS]]
        reached = [len(listed_events("\n".join(lines[: at + 1]))) for at in range(len(lines))]
        breaks = ("".join(pieces[t : t + 1]).count("\n") for t in output.tokens[:-1])
        counts = (reached[min(line, len(lines) - 1)] for line in accumulate(breaks, initial=0))
        output.segments = [min(max(count, 1), len(events)) - 1 for count in counts]
        return events

    def story_layout(self, draft: Draft) -> Layout:
        """The plan has one place beyond the given sentences, unless they are the whole story."""
        prompt, given = draft.prompt, list(filter(None, draft.sentences))
        turns = [turn | {"content": self._as_text(turn["content"])} for turn in asking(prompt)]
        is_whole = len(given) == len(draft.plan.events)
        begun = prompt.first if is_whole else len(given)
        source = self._encode(self._render(turns) + self._as_text(" ".join(given[:begun])))
        room = self.positions - len(source)
        text = " " * begun + " ".join(given[begun:])
        if is_whole and prompt.story and prompt.story.verbatim:
            text = prompt.story.text[prompt.story.spans[0][1] * begun :]
        rest = self._encode(self._as_text(text))
        most = draft.max_tokens or room
        return Layout(
            source, [Span(self._ends[0], 0, rest if is_whole else None, "reply", most)], room
        )

    def lesson(self, prompt: Prompt, plan: Sketch | None, seed: int, one_pass: float) -> Output:
        if prompt.outline:
            output = self._conversation(lesson(prompt, random.Random(seed), one_pass))
            if len(output.source) + len(output.tokens) <= self.positions:
                return output
        return super().lesson(prompt, plan, seed, one_pass)

    def _conversation(self, turns: list[Message]) -> Output:
        """Each reply is learned, with its end token. What the user says between them is read."""
        replies = [self._as_text(t["content"]) for t in turns if t["role"] == "assistant"]
        masked = [
            t | {"content": REPLY if t["role"] == "assistant" else self._as_text(t["content"])}
            for t in turns[:-1]
        ]
        source, *cues = map(self._encode, self._render(masked).split(REPLY))
        spans = []
        for reply, cue in zip_longest(replies, cues):
            spans.append(Span(self._ends[0], 0, self._encode(reply)))
            if cue:
                spans.append(Span(cue[-1], -1, cue[cue[0] == self._ends[0] : -1]))
        return Output.given(source, spans)

    def read_sentences(self, draft: Draft, output: Output) -> list[str]:
        return [*filter(None, draft.sentences), *(split(self._said(draft, output)) or [""])]

    def read_text(self, draft: Draft, output: Output) -> str:
        return (" ".join(filter(None, draft.sentences)) + self._said(draft, output)).strip()

    def read_story(self, draft: Draft, sentences: list[str], output: Output) -> Story:
        given, pieces = list(filter(None, draft.sentences)), self.vocabulary.pieces
        starts = list(accumulate(len(letters(each)) for each in sentences[len(given) : -1]))
        texts = ["".join(pieces[token : token + 1]) for token in output.tokens]
        ends = accumulate(len(letters(text)) for text in texts)
        # A mark that follows a space, as an opening quote does, goes with the next letter.
        opens = (
            not letters(text) and bool(re.search(r"\s\S", before[-1:] + text))
            for before, text in pairwise(["", *texts])
        )
        places = accumulate(map(add, ends, opens), max)
        output.segments = [len(given) + bisect(starts, place - 1) for place in places]
        is_cut = output.cut and self._said(draft, output) == self._reply(output)
        return Story(
            **{} if draft.prompt.first else {draft.prompt.kind: draft.prompt.text or None},
            outline=draft.prompt.outline,
            words=words_for(draft.prompt) if draft.prompt.outline else None,
            sentences=sentences,
            verbatim=self.read_text(draft, output),
            finish_reason="length" if is_cut else "stop",
        )

    def holds(self, row: Row) -> bool:
        """Each sequence of roles is tried on the template now, and not in the middle of a run."""
        if (roles := tuple(turn["role"] for turn in row.messages or ())) not in self._tried:
            self._render([{"role": role, "content": "Go."} for role in roles])
            self._tried.add(roles)
        return super().holds(row)

    def prompt_for(self, row: Row) -> Prompt:
        if isinstance(row, Prompt):
            return row
        is_asked = (heading(row) or row.outline) and self.manifest.input != "opening"
        return Prompt.of(row, "prompt" if is_asked else "opening")

    def blank(self, prompt: Prompt) -> Draft:
        return replace(super().blank(prompt), plan=Sketch.blank(["before"] * prompt.first))

    def _said(self, draft: Draft, output: Output) -> str:
        """The reply up to its first stop. One that is still growing keeps back the start of any."""
        text, stops = self._reply(output), draft.writing.stop if draft.writing else ()
        ends = [text.index(stop) for stop in stops if stop in text]
        if output.tokens[-1] not in self._ends:
            begun = (stop[:size] for stop in stops for size in range(1, len(stop)))
            ends += [len(text) - len(start) for start in begun if text.endswith(start)]
        return text[: min(ends, default=None)]

    def _reply(self, output: Output) -> str:
        tokens = output.tokens[: -1 if output.tokens[-1] in self._ends else None]
        text = self.vocabulary.tokenizer.decode(tokens, skip_special_tokens=True)
        return text.rstrip("\ufffd")  # The limit can fall inside a character.

    def _render(self, turns: list[Message]) -> str:
        try:
            return rendered(self.vocabulary.tokenizer, turns)
        except TemplateError as error:
            raise UserError(f"The model's chat template refuses these messages: {error}") from error

    def _encode(self, text: str) -> list[int]:
        return self.vocabulary.tokenizer.encode(text, add_special_tokens=False, verbose=False)

    def _as_text(self, text: str) -> str:
        """A space of no width keeps a user's `<|im_end|>` from ending their turn."""
        text = text.replace(REPLY, "")
        return self._special.sub(lambda token: f"{token[0][:1]}\u200b{token[0][1:]}", text)


def rendered(tokenizer: Tokenizer, turns: list[Message], asks: bool = True) -> str:
    return tokenizer.apply_chat_template(
        turns, tokenize=False, add_generation_prompt=asks, enable_thinking=False
    )


def end_tokens(tokenizer: Tokenizer, stored: int | list[int] | None) -> list[int]:
    """The one that the template puts after a reply, and then those of the model's settings."""
    turns = [{"role": "user", "content": "Go."}, {"role": "assistant", "content": REPLY}]
    after = rendered(tokenizer, turns, asks=False).partition(REPLY)[2].lstrip()
    first = tokenizer.encode(after, add_special_tokens=False)[:1]
    added = tokenizer.added_tokens_decoder
    ends = [token for token in first if token in added and added[token].special]
    ends += [tokenizer.eos_token_id, *(stored if isinstance(stored, list) else [stored])]
    return [token for token in dict.fromkeys(ends) if token is not None]


def asking(prompt: Prompt) -> list[Message]:
    if prompt.outline and (words := words_for(prompt)):
        return for_story(Brief.of(prompt, words))
    asked = INSTRUCTIONS[prompt.kind].format(prompt.text)
    return prompt.messages or [{"role": "user", "content": asked}]
