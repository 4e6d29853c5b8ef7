"""`hf://datasets/owner/name`: a corpus on the Hugging Face Hub, read from a downloaded copy."""

import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import Any

from basics.disk import explain_full_disk
from basics.errors import UserError
from basics.terminal import say
from cluster.copies import copy_of, latest_copy


def dataset_uri(place: object, is_data: bool) -> str | None:
    """The URI in full, if this is one. Where only data can be meant, `hf://owner/name` is too."""
    found = re.fullmatch(r"hf:/+(datasets/)?(.*?)/*", str(place))
    return f"hf://datasets/{found[2]}" if found and (found[1] or is_data) else None


def download_dataset(uri: str) -> Path:
    """The files are kept as they are, because `datasets` would take each line of text for a row."""
    from httpx2 import TransportError
    from huggingface_hub import HfApi, errors, hf_hub_download, parse_hf_uri

    with _explained(uri):
        place = parse_hf_uri(uri)
        try:
            info = HfApi().dataset_info(place.id, revision=place.revision, timeout=30)
        except (errors.OfflineModeIsEnabled, TransportError):
            if (copy := latest_copy(uri)) is None:
                raise
            say(f"The Hub is out of reach, so {uri} is read as it was last downloaded.")
            return copy
    names = [file.rfilename for file in info.siblings or ()]
    configs = (info.card_data and info.card_data.get("configs")) or []
    if not (files := _files(uri, place.path_in_repo, names, configs)):
        raise UserError(f"{uri} holds no files of stories. Check the path.")

    def download(name: str, file: Path) -> None:
        with tempfile.TemporaryDirectory(dir=file.parent) as scratch, _explained(uri):
            version: dict[str, Any] = {"repo_type": "dataset", "revision": info.sha}
            with explain_full_disk(file):
                fetched = hf_hub_download(place.id, files[name], local_dir=scratch, **version)
                Path(fetched).rename(file)

    return copy_of(uri, dict.fromkeys(files, str(info.sha)), download)


def _files(uri: str, path: str, names: list[str], configs: list[Any]) -> dict[str, str]:
    """The name of each file in the copy, and in the repository. A lone file is named ``."""
    from fsspec.utils import glob_translate

    from stories.readers.formats import is_corpus_name

    if path in names:
        return {"": path}
    names = [name for name in names if is_corpus_name(Path(name)) and ".." not in name.split("/")]
    subsets = {str(config.get("config_name", "default")): config for config in configs}
    marked = [name for name, config in subsets.items() if config.get("default")]
    defaults = list(subsets) if len(subsets) == 1 else marked
    chosen = path or next(iter(defaults), "default")
    if not path and subsets and chosen not in subsets:
        raise UserError(
            f"{uri} has the subsets {', '.join(subsets)}. Name one, as in {uri}/{min(subsets)}"
        )
    subset = subsets.get(chosen, {})
    folder = subset.get("data_dir", "" if subset else path)
    inside = {
        PurePosixPath(name).relative_to(folder).as_posix(): name
        for name in names
        if PurePosixPath(name).is_relative_to(folder)
    }
    if not subset.get("data_files"):
        return inside
    # The dataset's card says which files make each split, and others may repeat them.
    return {
        PurePosixPath(split, name).as_posix(): inside[name]
        for split, pattern in _patterns(subset["data_files"])
        for name in inside
        if re.match(glob_translate(pattern.removeprefix("./")), name)
    }


def _patterns(data_files: Any, split: str = "") -> Iterator[tuple[str, str]]:
    for entry in data_files if isinstance(data_files, list) else [data_files]:
        if isinstance(entry, dict):
            yield from _patterns(entry.get("path", []), re.sub(r"\W", "_", str(entry.get("split"))))
        else:
            yield split, str(entry)


@contextmanager
def _explained(uri: str) -> Iterator[None]:
    from httpx2 import HTTPError
    from huggingface_hub import errors

    try:
        yield
    except errors.HfUriError as error:
        raise UserError(f"{uri} is not like hf://datasets/owner/name[@revision][/path].") from error
    except errors.RevisionNotFoundError as error:
        raise UserError(f"{uri} has no such branch, tag or commit.") from error
    except errors.RepositoryNotFoundError as error:
        raise UserError(
            f"{uri} does not exist, or is private or gated. Check the name, and log in with "
            "`hf auth login` or HF_TOKEN."
        ) from error
    except (HTTPError, OSError) as error:
        raise UserError(f"Cannot download {uri}: {' '.join(str(error).split())}") from error
