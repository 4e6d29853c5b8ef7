"""The files with which a chat model writes in `transformers` and in Ollama as it does here."""

import json
from pathlib import Path

import transformers
from jinja2 import TemplateError

from basics.files import write_text
from planners.formats.chat import REPLY, end_tokens, rendered
from planners.models.backbones import load_tokenizer
from planners.models.types import Tokenizer
from planners.prose.settling import TEMPERATURE, TOP_P

MODELFILE = "Modelfile"
MOST_TOKENS = 1024
"""`transformers` would stop after 20."""


def make_standalone(folder: Path) -> None:
    """For a folder that holds a whole network and its tokenizer."""
    tokenizer = load_tokenizer(str(folder))
    stored = transformers.GenerationConfig.from_pretrained(folder)
    ends = end_tokens(tokenizer, stored.eos_token_id)
    sampling = {"temperature": TEMPERATURE, "top_p": TOP_P, "top_k": 0}
    transformers.GenerationConfig(
        do_sample=True,
        max_new_tokens=MOST_TOKENS,
        bos_token_id=stored.bos_token_id,
        eos_token_id=ends,
        pad_token_id=ends[0] if tokenizer.pad_token_id is None else tokenizer.pad_token_id,
        **sampling,
    ).save_pretrained(folder)
    parameters = [
        *(sampling | {"repeat_penalty": 1, "num_predict": MOST_TOKENS}).items(),
        *(("stop", json.dumps(tokenizer.decode(end), ensure_ascii=False)) for end in ends),
    ]
    lines = ["FROM .", f'TEMPLATE """{ollama_template(tokenizer)}"""']
    lines += [f"PARAMETER {name} {value}" for name, value in parameters]
    write_text(folder / MODELFILE, "\n".join(lines) + "\n")


def ollama_template(tokenizer: Tokenizer) -> str:
    """The chat template in Go's language. Ollama would guess, and drop any default instructions."""

    def around(*roles: str) -> list[str]:
        text = rendered(tokenizer, [{"role": role, "content": REPLY} for role in roles])
        start = tokenizer.decode(tokenizer.encode(""))  # Ollama adds this itself.
        pieces = text.removeprefix(start).split(REPLY)
        return [f"{{{{ {json.dumps(piece, ensure_ascii=False)} }}}}" for piece in pieces]

    head, before_reply, after_reply, asking = around("user", "assistant", "user")
    try:
        before, after, _ = around("system", "user")
        head = (
            f"{{{{ if .System }}}}{before}{{{{ .System }}}}{after}{{{{ else }}}}{head}{{{{ end }}}}"
        )
    except TemplateError:  # Some models take no instructions.
        pass
    turn = '{{ range .Messages }}{{ if eq .Role "user" }}{{ .Content }}'
    turn += '{{ else if eq .Role "assistant" }}' + before_reply + "{{ .Content }}" + after_reply
    return head + turn + "{{ end }}{{ end }}" + asking
