"""What `analepsis push` uploads: a model folder without this machine's paths, and its card."""

import json
import re
from collections.abc import Collection
from pathlib import Path, PurePosixPath
from typing import Any

from basics.errors import UserError
from cluster.copies import list_files
from cluster.hub import CARD
from planners.models import training_stories
from planners.models.manifest import FILE, Manifest
from serve.model_card import model_card
from serve.standalone import MODELFILE

MODEL_PARTS = ("sketch", "story", "planner", "writer", training_stories.FILE)
"""All but the manifest. What an earlier model left in these would be read by mistake."""
STANDALONE = re.compile(
    r"(generation_|tokenizer_)?config\.json|tokenizer\.(json|model)|chat_template\.jinja"
    rf"|model(-\d+-of-\d+)?\.safetensors(\.index\.json)?|{MODELFILE}"
)
"""The files of a chat model's export, which has no folder for its network."""


def files_to_push(folder: Path, repo: str) -> dict[str, Path | bytes]:
    manifest = Manifest.read_writer(folder)
    if manifest.base_model and Path(manifest.base_model).is_absolute():
        raise UserError(
            f"This model is an adapter for {manifest.base_model}, which others do not have. "
            "Push the result of `analepsis export --merged`."
        )
    public = without_paths(manifest)
    weights = {name: folder / name for name in model_files(list_files(folder))}
    return {
        **weights,
        FILE: (public.model_dump_json(indent=2) + "\n").encode(),
        CARD: model_card(
            public, f"hf://{repo}", list(weights), story_counts(folder, manifest)
        ).encode(),
    }


def model_files(names: Collection[str]) -> list[str]:
    """Which of a folder's or a repository's files belong to the model that it holds."""
    return [
        name
        for name in names
        if name.split("/")[0] in MODEL_PARTS or (MODELFILE in names and STANDALONE.fullmatch(name))
    ]


def without_paths(manifest: Manifest) -> Manifest:
    return manifest.with_settings(_without_paths(manifest.config))


def _without_paths(setting: Any) -> Any:
    """Each path and bucket is cut down to its last name, and a judge's address is left out."""
    if isinstance(setting, dict):
        return {key: _without_paths(value) for key, value in setting.items() if key != "endpoint"}
    if isinstance(setting, list):
        return list(map(_without_paths, setting))
    if isinstance(setting, str) and setting.startswith(("/", "s3://")):
        path = PurePosixPath(setting)
        return path.parent.name if path.name == "model" else path.name
    return setting


def story_counts(folder: Path, manifest: Manifest) -> dict[str, int]:
    """The size of each part of the corpus, if it is still in the model's run or where it was."""
    corpora = [folder.parent / "data"] if (folder.parent / "run.json").is_file() else []
    for corpus in filter(None, [*corpora, manifest.config.get("data")]):
        if (report := Path(corpus, "report.json")).is_file():
            return json.loads(report.read_bytes()).get("kept", {})
    return {}
