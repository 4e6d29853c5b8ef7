"""What a server is asked to host, from the command line or a Serve config file's `args`."""

import hashlib
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from basics.errors import UserError, excerpt
from basics.settings import Section
from cluster.hub import hub_model
from cluster.storage import as_uri, local_model
from planners.models.manifest import FILE, Manifest, find_model

KEY_VARIABLE = "ANALEPSIS_API_KEY"


def _host_name(name: str) -> str:
    if not re.fullmatch(r"\*|(\*\.)?[\w.-]+", name, re.ASCII):
        raise UserError(f"{excerpt(name)} is not a name like stories.example.com, with no port.")
    return name


class ServerSettings(Section):
    models: list[str] = Field(min_length=1)
    """Each is a folder, a URI or NAME=FOLDER. The first model of each kind is its default."""
    allow_no_key: bool = False
    allow_hosts: list[Annotated[str, AfterValidator(_host_name)]] = Field([])
    """With no key, the names to answer to besides this machine's. `*.example.com` is a pattern."""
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

    @property
    def saved_at(self) -> int:
        return int((self.folder / FILE).stat().st_mtime)

    def local_folder(self) -> Path:
        """The folder on this node. A replica on another node downloads a URI for itself."""
        if self.folder.exists():
            return self.folder
        if self.uri is None:
            raise UserError(f"A replica's node has no {self.folder}. Share it, or give a URI.")
        return find_model(local_model(self.uri))


def find_served_models(models: list[str]) -> list[ServedModel]:
    """Links and branches are followed now, so that every replica loads the same files."""
    found: dict[str, ServedModel] = {}
    for model in models:
        named = None if Path(model).exists() else re.fullmatch(r"([\w.-]+)=(.+)", model)
        place = named[2] if named else model
        name = named[1] if named else _name_of(place)
        if name in found:
            raise UserError(f"Two models are called {name!r}. Name them, as in other={model}.")
        folder = find_model(local_model(place)).resolve()
        # The Hub's cache names a model's folder after its commit.
        uri = hub.at(folder.name).uri if (hub := hub_model(place)) else as_uri(place)
        found[name] = ServedModel(name, folder, Manifest.read_writer(folder), uri)
    return list(found.values())


def _name_of(place: str) -> str:
    if hub := hub_model(place):
        return hub.repo.partition("/")[2]
    path = Path(as_uri(place) or os.path.abspath(Path(place).expanduser()))  # noqa: PTH100
    return path.parent.name if path.name == "model" else path.name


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
