"""The format of GraphPlan's writer, a causal model that turns a title and a plan into a story.

    it reads     Lost keys <EOT> not opened <SEP> left <|endofinput|>
    and writes   not opened <cue> Mia could not open her door. <stop> left <cue> She had left ...

The input is the paper's. Each phrase is also forced again before its sentence, which is what lets
a short training run follow the plan. A draft holds each phrase, in words, as an event's verb.
"""

from dataclasses import replace

from planners.constraints import Span
from planners.draft import Draft
from planners.formats.format import Format, Layout
from planners.models.backbones import TokenInit
from planners.models.types import Tokenizer
from planners.sequences import Output
from stories.prompt import Prompt
from stories.story import Story

MAX_TITLE = 256
"""The most tokens that are read of a title."""

MARKUP = {
    "<EOT>": TokenInit(":", "plan"),
    "<SEP>": TokenInit(",", "then"),
    "[MASK]": TokenInit("...", "something"),
    "<|endofinput|>": TokenInit("\n", "story"),
    "<cue>": TokenInit(":", "sentence"),
    "<stop>": TokenInit("\n", "next"),
}


class PhraseFormat(Format):
    @classmethod
    def new_tokens(cls, tokenizer: Tokenizer) -> dict[str, TokenInit]:
        return MARKUP

    def story_layout(self, draft: Draft) -> Layout:
        token, encode = self.vocabulary.markup, self.vocabulary.encode
        cues = [encode(e.verb) if e and e.verb else [token["[MASK]"]] for e in draft.plan.events]
        plan = [number for cue in cues for number in (*cue, token["<SEP>"])][:-1]
        title = encode(draft.prompt.text)[:MAX_TITLE]
        source, template = [*title, token["<EOT>"], *plan, token["<|endofinput|>"]], []
        for index, cue in enumerate(cues):
            template.append(Span(token["<cue>"], segment=-1, given=cue))
            template.append(self.sentence_span(draft, index, token["<stop>"]))
        return Layout(source, template, self.positions - len(source))

    def read_story(self, draft: Draft, sentences: list[str], output: Output) -> Story:
        own = {"title": draft.prompt.text, "prompt": None, "order": None}
        return super().read_story(draft, sentences, output).model_copy(update=own)

    def blank(self, prompt: Prompt) -> Draft:
        """The planner is no network, so training follows the real story's phrases."""
        return replace(self.real(prompt), sentences=())
