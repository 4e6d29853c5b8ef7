"""A model's README, which is the page that the Hugging Face Hub shows for it."""

import re
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path

from huggingface_hub import ModelCardData
from jinja2 import Template

from planners.formats.briefs import Brief, for_story
from planners.models.backbones import GPT2
from planners.models.manifest import Manifest
from serve.standalone import MODELFILE

TEMPLATE = Path(__file__).with_name("model_card.md.jinja")
FIGURES = {
    "valid/ppl": "Perplexity of the real stories",
    "valid/faithfulness": "Share of planned verbs that the story uses",
    "valid/faithfulness_shuffled": "The same by chance, with another story's plan",
    "valid/events_told": "Share of an outline's events that the story tells",
    "event_accuracy": "A true pair of phrases beats a random one",
    "input_accuracy": "A title's true phrase beats a random one",
}
EVENTS = "Terry oversleeps", "Flashback: He worked all night on a report", "He misses his train"
EXAMPLE = Brief("", False, EVENTS, 150)
SETTINGS = ("model", "init", "objective", "batch_size", "learning_rate", "seed")


def model_card(
    manifest: Manifest,
    place: str,
    files: Sequence[str],
    counts: Mapping[str, int],
    base: str | None = None,
) -> str:
    """The card of the model at `place`, whose corpus has `counts` stories in each part."""
    config, is_bpot = manifest.config, manifest.kind == "bpot"
    writes = is_bpot or any(name.startswith("writer/") for name in files)
    base = base or (_base_model(manifest) if writes else None)
    stands_alone = MODELFILE in files
    metadata = ModelCardData(
        language="en",
        library_name="transformers" if stands_alone else "analepsis",
        pipeline_tag="text-generation",
        tags=["story-generation", manifest.kind],
        base_model=base if base and re.fullmatch(r"[\w.-]+/[\w.-]+", base) else None,
    )
    shown = {name: config.get(name) for name in SETTINGS if is_bpot or name != "objective"}
    figures = {
        FIGURES.get(name) or _code(name): f"{value:,.1f}" if abs(value) >= 100 else f"{value:.3g}"
        for name, value in manifest.metrics.items()
        if name in FIGURES or name.startswith("valid/")
    }
    template = Template(TEMPLATE.read_text("utf-8"), trim_blocks=True, keep_trailing_newline=True)
    return template.render(
        metadata=metadata.to_yaml(),
        manifest=manifest,
        place=place,
        quoted=shlex.quote(place),
        writes=writes,
        stands_alone=stands_alone,
        prompt=for_story(EXAMPLE)[0]["content"] if manifest.words else "Write a short story.",
        settings={k: v for k, v in (shown | {"model": base}).items() if v is not None},
        figures=figures,
        counts=counts,
        code=_code,
    )


def _base_model(manifest: Manifest) -> str | None:
    """The network that training began with. A run that went on from `init` does not record it."""
    config = manifest.config
    if manifest.base_model or config.get("init"):
        return manifest.base_model
    if manifest.kind == "bpot":
        return config.get("model")
    return config.get("writer", {}).get("model") or config.get("model") or GPT2


def _code(value: object) -> str:
    """A user's text as inline code, in which nothing is markup, even inside a table."""
    text = " ".join(str(value).split())
    if re.fullmatch(r"[\w ./:@+-]+", text):
        return f"`{text}`"
    return f"<code>{''.join(c if c.isalnum() else f'&#{ord(c)};' for c in text)}</code>"
