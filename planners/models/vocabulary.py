"""Text to tokens and back, in a way that never lets text become markup."""

import re
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property

import tokenizers

from planners.models.types import Tokenizer
from stories.story import squeeze

_ENDED_LINE = re.compile(r"""([.!?…]+["')]?)\n+""")


class Vocabulary:
    def __init__(self, tokenizer: Tokenizer, markup: Iterable[str]) -> None:
        """Each item of `markup` is a token that was added, or text that ends in an ordinary one."""
        self.tokenizer = tokenizer
        self.markup: dict[str, int] = {
            text: tokenizer.encode(text, add_special_tokens=False)[-1] for text in markup
        }
        self.bos: int | None = tokenizer.bos_token_id
        self.eos: int = tokenizer.eos_token_id
        self.start = [self.bos] if tokenizer.encode("a")[0] == self.bos else []
        """What the tokenizer puts before every text."""
        # A copy, so that the tokenizer saved with a model still reads markup as markup.
        self._backend = tokenizers.Tokenizer.from_str(tokenizer.backend_tokenizer.to_str())
        self._backend.encode_special_tokens = True
        self._backend.no_truncation()
        self._backend.no_padding()
        added = self._backend.get_added_tokens_decoder()
        self.reserved = frozenset(number for number, token in added.items() if token.special)
        # Where ordinary characters are markup, text is read with look-alikes in their place.
        self._folds = str.maketrans({"\n": " ", "|": "/"} if "\n" in self.markup else {})

    def encode(self, text: str) -> list[int]:
        """The tokens of text that follows a space. None of them is reserved, but for `<unk>`."""
        if not text:
            return []
        tokens = self._backend.encode(
            " " + text.translate(self._folds), add_special_tokens=False
        ).ids
        # T5 also holds "</s>" and its like as ordinary pieces, which text can spell.
        return [self.tokenizer.unk_token_id if t in self.reserved else t for t in tokens]

    def literal(self, text: str) -> list[int]:
        """The tokens of our own text, as it stands at the start of a line."""
        return self._backend.encode(text, add_special_tokens=False).ids

    def decode(self, tokens: Sequence[int]) -> str:
        return squeeze(self._backend.decode(list(tokens)))

    def split(self, tokens: Sequence[int]) -> list[tuple[str, str]]:
        """Each stretch of text, with the markup token that closes it."""
        names = {number: name for name, number in self.markup.items()}
        stretches, start = [], 0
        for end, token in enumerate(tokens):
            if token in names:
                stretches.append((self.decode(tokens[start:end]), names[token]))
                start = end + 1
        return stretches

    def bans(self, words: Sequence[str]) -> Callable[[Sequence[int]], bool] | None:
        """A test of whether tokens spell one of these words or phrases, whole and in any case."""
        if not words:
            return None
        banned = re.compile(rf"(?<!\w)(?:{'|'.join(re.escape(_plain(w)) for w in words)})(?!\w)")
        return lambda tokens: banned.search(_plain(self.decode(tokens))) is not None

    @cached_property
    def pieces(self) -> list[str]:
        """What each token adds to a text, its leading space included; nothing if it is reserved."""
        return [piece if piece.translate(self._folds) == piece else "" for piece in self._texts]

    @cached_property
    def stops_with_breaks(self) -> list[list[int]]:
        """Qwen ends a line with one token such as ".\\n". Each list begins with the stop."""
        numbers = {text: number for number, text in enumerate(self._texts)}
        stops: dict[int, list[int]] = {}
        for number, text in enumerate(self._texts if self._folds else ()):
            if (own := _ENDED_LINE.fullmatch(text)) and (stop := numbers.get(own[1])) is not None:
                stops.setdefault(stop, [stop]).append(number)
        return list(stops.values())

    @cached_property
    def _texts(self) -> list[str]:
        # Decoders drop a text's first space, so each token is decoded after a word.
        word = self.encode("a")
        texts = self._backend.decode_batch([[*word, n] for n in range(len(self.tokenizer))])
        start = len(self._backend.decode(word))
        return [text[start:] for text in texts]


def _plain(text: str) -> str:
    """Text as a ban reads it. A broken character will be dropped, so it separates nothing."""
    return text.casefold().replace("’", "'").replace("\ufffd", "")
