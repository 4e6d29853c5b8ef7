"""What a server is asked to host, from the command line or a Serve config file's `args`."""

import hashlib
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pydantic import Field

from basics.errors import UserError
from basics.settings import Section
from cluster.storage import as_uri, local
from planners.models.manifest import Manifest, find_model

KEY_VARIABLE = "ANALEPSIS_API_KEY"


class ServerSettings(Section):
    models: list[str] = Field(min_length=1)
    """Each is a folder, a URI or NAME=FOLDER. The first model of each kind is its default."""
    allow_no_key: bool = False
    cors: list[str] = Field([])
    deadline: float = Field(120, gt=0)
    """The seconds that a request may take, including its time in the queue."""
    queue: int = Field(64, ge=1)
    """How many requests may wait for a planner, beyond those that its replicas hold."""
    device: str = "auto"
    precision: Literal["auto", "fp32"] = "auto"


@dataclass(frozen=True)
class ServedModel:
    name: str
    folder: Path
    manifest: Manifest
    uri: str | None = None

    def local_folder(self) -> Path:
        """The folder on this node. A replica on another node downloads a URI for itself."""
        if self.folder.exists():
            return self.folder
        if self.uri is None:
            raise UserError(f"A replica's node has no {self.folder}. Share it, or use s3:// URIs.")
        return find_model(local(self.uri))


def find_served_models(models: list[str]) -> list[ServedModel]:
    """Links are followed now, so that a restarted replica loads what the others did."""
    found: dict[str, ServedModel] = {}
    for model in models:
        named = None if Path(model).exists() else re.fullmatch(r"([\w.-]+)=(.+)", model)
        place = named[2] if named else model
        uri = as_uri(place)
        path = Path(uri or os.path.abspath(Path(place).expanduser()))  # noqa: PTH100
        name = named[1] if named else path.parent.name if path.name == "model" else path.name
        if name in found:
            raise UserError(f"Two models are called {name!r}. Name them, as in other={model}.")
        folder = find_model(local(path)).resolve()
        found[name] = ServedModel(name, folder, Manifest.read_writer(folder), uri)
    return list(found.values())


def key_digest(settings: ServerSettings) -> bytes | None:
    """The API key's hash, which is sent to the replicas in place of the key."""
    if key := os.environ.get(KEY_VARIABLE, "").strip():
        return digest(os.fsencode(key))
    if not settings.allow_no_key:
        raise UserError(
            f"Anyone who can reach this server could use it. Set {KEY_VARIABLE}, or accept that "
            "with --allow-no-key (in a Serve config file, allow_no_key: true)."
        )
    return None


def digest(key: bytes) -> bytes:
    return hashlib.sha256(key).digest()
