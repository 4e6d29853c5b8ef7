"""The settings that name files, and where those files are for the process that reads them."""

from collections.abc import Callable
from pathlib import Path

from basics.errors import UserError
from cluster.copies import origin
from cluster.home import Home
from cluster.hub import HubModel, hub_model
from cluster.hub_datasets import dataset_uri, download_dataset
from cluster.storage import as_uri, local
from planners.models.manifest import BUNDLED, FILE, is_plain
from rl.config import Config, configure, flatten
from stories import sample

DATA = ("data", "pretraining.data")
TRAINED = ("init", "graph")
PATHS = (*DATA, *TRAINED)
MODELS = ("model", "writer.model", "planner.encoder", "critic")
"""Folders or files, or else the names of Hugging Face models or of bundled ones."""


def absolute(config: Config) -> Config:
    """Workers run in another folder."""
    if config.model and (BUNDLED / config.model / FILE).is_file() and config.init is None:
        config = config.model_copy(update={"init": config.model, "model": None})

    def settle(key: str, place: str) -> object:
        if uri := dataset_uri(place, is_data=key in DATA):
            return uri
        path = Path(place).expanduser()
        if key == "data" and sample.or_named(path) != path:
            return place
        if key in TRAINED and (model := hub_model(place)):
            return model.uri
        if key in TRAINED and not path.exists() and (BUNDLED / place).is_dir():
            return place
        is_path = (
            key in PATHS or is_plain(path) or (path / "config.json").is_file() or path.is_file()
        )
        return as_uri(place) or (path.resolve() if is_path else place)

    return _mapped(config, settle)


def downloaded(config: Config, has_data: bool = False) -> Config:
    """A run that `has_data` of its own can go on without the Hub."""

    def download(key: str, place: str) -> object:
        if uri := dataset_uri(place, is_data=key in DATA):
            try:
                return download_dataset(uri)
            except UserError:
                if has_data and key == "data":
                    return place
                raise
        if key == "data" and not as_uri(place):
            return sample.or_named(Path(place))
        if key in TRAINED and (model := hub_model(place)):
            return model.download()
        return local(place) if as_uri(place) else place

    return _mapped(config, download)


def fetched(config: Config, home: Home) -> Config:
    """For a worker. It needs the networks; its corpus is the prepared one, which comes apart."""

    def fetch(key: str, place: str) -> object:
        is_needed = Path(place).is_absolute() and key not in (*DATA, "planner.encoder")
        return home.fetch(Path(place)) if is_needed else place

    return _mapped(config, fetch)


def as_given(config: Config) -> Config:
    """For storing: copies are named by what they were copied from."""
    names = {str(folder): name for name, folder in sample.NAMED.items()}

    def name(key: str, place: str) -> str:
        model = HubModel.cached_at(Path(place)) if key in TRAINED else None
        return model.uri if model else names.get(place) or origin(place)

    return _mapped(config, name)


def _mapped(config: Config, change: Callable[[str, str], object]) -> Config:
    settings = dict(flatten(config.as_dict()))
    changed = {key: change(key, settings[key]) for key in PATHS + MODELS if settings[key]}
    return configure(settings, changed)
