"""What a server is asked to host, from the command line or a Serve config file's `args`."""

import hashlib
import os
import re
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal, cast

from pydantic import AfterValidator, Field

from basics.endpoint import EndpointSettings
from basics.errors import UserError, excerpt
from basics.settings import Section, validate
from cluster.hub import HubModel, hub_model
from cluster.storage import as_uri, local_model
from planners.models.manifest import PLAIN, Manifest, find_writer
from serve.schemas import Kind

KEY_VARIABLE = "ANALEPSIS_API_KEY"


def _host_name(name: str) -> str:
    if not re.fullmatch(r"\*|(\*\.)?[\w.-]+", name, re.ASCII):
        raise UserError(f"{excerpt(name)} is not a name like stories.example.com, with no port.")
    return name


class ServerSettings(Section):
    models: list[str] = Field(min_length=1)
    """Each is a folder, a URI or NAME=FOLDER. The first model of each kind is its default."""
    endpoint: str | None = None
    """An OpenAI-compatible API, at which the first model is then found."""
    allow_no_key: bool = False
    allow_hosts: list[Annotated[str, AfterValidator(_host_name)]] = Field([])
    """With no key, the names to answer to besides this machine's. `*.example.com` is a pattern."""
    cors: list[str] = Field([])
    deadline: float = Field(120, gt=0)
    """The seconds that a request may take, including its time in the queue. Prose gets as many
    again whenever it has grown."""
    queue: int = Field(64, ge=1)
    """How many requests may wait for a planner, beyond those that its replicas hold."""
    device: str = "auto"
    precision: Literal["auto", "fp32"] = "auto"


@dataclass(frozen=True)
class ServedModel:
    name: str
    manifest: Manifest
    place: str
    """Its folder, or its name at the endpoint."""
    uri: str | None = None
    endpoint: str | None = None

    @property
    def kind(self) -> Kind:
        return "prose" if self.manifest.request_kind == "chat" else cast(Kind, self.manifest.kind)

    @property
    def saved_at(self) -> int:
        return int(time.time() if self.endpoint else Path(self.place).stat().st_mtime)

    def local_place(self) -> str:
        """A replica on another node downloads a URI for itself."""
        if self.endpoint or Path(self.place).exists():
            return self.place
        if self.uri is None:
            raise UserError(f"A replica's node has no {self.place}. Share it, or give a URI.")
        return str(find_writer(local_model(self.uri)))


def find_served_models(settings: ServerSettings) -> list[ServedModel]:
    found: dict[str, ServedModel] = {}
    for model in settings.models:
        named = None if Path(model).exists() else re.fullmatch(r"([\w.-]+)=(.+)", model)
        place, endpoint = named[2] if named else model, None if found else settings.endpoint
        name = named[1] if named else place if endpoint else _name_of(place)
        if name in found:
            raise UserError(f"Two models are called {name!r}. Name them, as in other={model}.")
        if endpoint:
            validate(EndpointSettings, {"endpoint": endpoint, "model": place}, "")
            found[name] = ServedModel(name, Manifest(**PLAIN), place, endpoint=endpoint)
        else:
            found[name] = _in_folder(name, place)
    return list(found.values())


def _in_folder(name: str, place: str) -> ServedModel:
    """Links and branches are followed now, so that every replica loads the same files."""
    folder = find_writer(local_model(place)).resolve()
    uri = hub.uri if (hub := HubModel.cached_at(folder)) else as_uri(place)
    uri = uri or (None if Path(place).expanduser().exists() else place)
    return ServedModel(name, Manifest.read_writer(folder), str(folder), uri)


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
