"""`manifest.json`: what a model folder holds."""

from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel

from basics.errors import UserError
from basics.files import read_versioned, write_text
from basics.settings import validate

FORMAT = 3
"""The newest format. A model is stored in the oldest one that can describe it: pretrained models
and BPOT's variants need 2, and adapters, causal BPOT models and `input=any` need 3."""
FILE = "manifest.json"
BUNDLED = Path(__file__).parent / "bundled"
MAX_USUAL_LENGTH = 20
"""The cap on a model's default number of sentences, so that a story fits 1,024 positions."""

Kind = Literal["bpot", "graphplan", "pretrained"]
PlanKind = Literal["sketch", "events", "none"]
MaskUnit = Literal["event", "argument"]
Decoding = Literal["generate", "paper"]


class Manifest(BaseModel):
    format: int = FORMAT
    kind: Kind
    input: Literal["opening", "prompt", "title", "events", "any"]
    """What the model is given to start from."""
    length: int
    """The training stories' median number of sentences, capped: the default for new ones."""
    longest: int | None = None
    """The number of sentences that one training story in twenty reaches."""
    plan: PlanKind = "sketch"
    mask_unit: MaskUnit = "event"
    """BPOT's variants, as the configuration keys of these names describe them."""
    is_causal: bool = False
    base_model: str | None = None
    revision: str | None = None
    """For a model that is an adapter: the model that it adapts, and that model's commit."""
    config: dict[str, Any] = {}
    """The settings that had an effect on its training."""
    data_fingerprint: str = ""
    metrics: dict[str, float] = {}

    def after(self, metrics: dict[str, float]) -> Self:
        """The manifest once training has reached these metrics."""
        return self.model_copy(update={"metrics": self.metrics | metrics})

    def with_settings(self, config: dict[str, Any]) -> Self:
        return self.model_copy(update={"config": config})

    def describing(self, network: Any) -> Self:
        """The manifest of a model that writes with this network."""
        adapter = next(iter(getattr(network, "peft_config", {}).values()), None)
        is_seq2seq = getattr(network.config, "is_encoder_decoder", False)
        facts = {
            "is_causal": self.kind == "bpot" and not is_seq2seq,
            "base_model": adapter and adapter.base_model_name_or_path,
            "revision": adapter and adapter.revision,
        }
        return self.model_copy(update=facts)

    def write(self, folder: Path) -> None:
        is_plain = self.kind != "pretrained" and (self.plan, self.mask_unit) == ("sketch", "event")
        is_new = self.is_causal or self.base_model or self.input == "any"
        oldest = self.model_copy(update={"format": 3 if is_new else 1 if is_plain else 2})
        write_text(folder / FILE, oldest.model_dump_json(indent=2) + "\n")

    @classmethod
    def read(cls, folder: Path, kind: Kind | None = None) -> Self:
        path = folder / FILE
        fields = read_versioned(path, FORMAT)
        manifest = validate(cls, fields, f"{path} is not a story writer's manifest: ")
        if kind not in (None, manifest.kind):
            raise UserError(f"{folder} holds a {manifest.kind} model, and a {kind} one is needed.")
        return manifest

    @classmethod
    def read_writer(cls, folder: Path) -> Self:
        """Read the manifest, and refuse a model that is only pretrained."""
        manifest = cls.read(folder)
        if manifest.kind == "pretrained":
            raise UserError(
                f"{folder} is only pretrained, and writes no stories. "
                f"Go on with `analepsis train init={folder}`."
            )
        return manifest


def find_model(path: str | Path) -> Path:
    """The model folder at `path`, which may also be the run that holds it or a bundled name."""
    path = Path(path).expanduser()
    for folder in (path, path / "model", BUNDLED / path):
        if (folder / FILE).is_file():
            return folder
    problem = f"it has no {FILE}" if path.exists() else "it does not exist"
    raise UserError(f"{path} is not a model folder: {problem}. Training writes one to RUN/model.")
