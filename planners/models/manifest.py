"""`manifest.json`: what a model folder holds."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

from pydantic import BaseModel

from basics.errors import UserError, first_line
from basics.files import read_versioned, write_text
from basics.migrations import migrated_manifest
from basics.settings import validate

if TYPE_CHECKING:
    from planners.models.types import Network

FORMAT = 4
FILE = "manifest.json"
BUNDLED = Path(__file__).parent / "bundled"
MAX_USUAL_LENGTH = 20
"""The cap on a model's default number of sentences, so that a story fits 1,024 positions."""

Kind = Literal["bpot", "graphplan", "pretrained"]
PlanKind = Literal["sketch", "events", "none"]
MaskUnit = Literal["event", "argument"]
Decoding = Literal["generate", "paper"]

PLAIN: dict[str, Any] = {"kind": "bpot", "input": "prompt", "length": 1, "plan": "none"}
PLAIN["prompt_format"] = "chat"


class Manifest(BaseModel):
    format: int = FORMAT
    kind: Kind
    input: Literal["opening", "prompt", "title", "events", "any"]
    """What the model is given to start from."""
    length: int
    """The training stories' median number of sentences, capped: the default for new ones."""
    longest: int | None = None
    """The number of sentences that one training story in twenty reaches."""
    words: int | None = None
    """For a chat model that learned to follow outlines: its training stories' median length."""
    plan: PlanKind = "sketch"
    mask_unit: MaskUnit = "event"
    """BPOT's variants, as the configuration keys of these names describe them."""
    prompt_format: str | None = None
    """A name in `planners.formats`. Unset: the one that suits its kind and its network."""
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

    def describing(self, network: "Network") -> Self:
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
        newest = self.model_copy(update={"format": FORMAT})
        write_text(folder / FILE, newest.model_dump_json(indent=2) + "\n")

    @property
    def story_folder(self) -> str:
        return "writer" if self.kind == "graphplan" else "story"

    def story_network(self, folder: Path) -> Path:
        """A plain chat model, and the export of one, has its network in the folder itself."""
        own = folder / self.story_folder
        return folder if self.prompt_format == "chat" and not own.exists() else own

    @property
    def request_kind(self) -> str:
        return "chat" if self.prompt_format == "chat" else self.kind

    @classmethod
    def read(cls, folder: Path, kind: Kind | None = None) -> Self:
        """A plain `transformers` folder has no manifest, and is taken for a chat model."""
        path, fields = folder / FILE, PLAIN
        if not is_plain(folder):
            fields = migrated_manifest(read_versioned(path, FORMAT))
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


def is_plain(folder: Path) -> bool:
    names = ("config.json", "adapter_config.json")
    return not (folder / FILE).exists() and any((folder / name).is_file() for name in names)


def find_writer(place: str | Path) -> Path:
    """As `find_model`, and also a plain `transformers` folder, or a Hub name's download."""
    path = Path(place).expanduser()
    if re.fullmatch(r"\w[\w.-]*/[\w.-]+", str(path)) and not path.parent.exists():
        return _downloaded(str(path))
    return path if is_plain(path) else find_model(path)


def _downloaded(name: str) -> Path:
    from huggingface_hub import snapshot_download, try_to_load_from_cache

    for weights in ("model.safetensors", "model.safetensors.index.json"):
        if isinstance(cached := try_to_load_from_cache(name, weights), str):
            return Path(cached).parent
    kinds = ["*.json", "*.safetensors", "*.jinja", "*.txt", "*.model"]
    try:
        return Path(snapshot_download(name, allow_patterns=kinds, ignore_patterns="*/*"))
    except (OSError, ValueError) as error:
        problem = (
            f"does not exist, and the Hugging Face Hub gave no such model: {first_line(error)}"
        )
        raise UserError(f"{name} {problem}") from error
