"""Stories that a Python program holds, saved as a file so that they are read like any other."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from pydantic import BaseModel

from basics.disk import explain_full_disk
from basics.errors import UserError, excerpt
from basics.files import cache_folder, private_folder
from stories.corpus import fingerprint, part_named


def save_corpus(data: Any) -> Path:
    """The same stories always get the same path, so that a run on them can be resumed.

    `data` is a list, a DataFrame or a `datasets.Dataset`; or a mapping of them by split, as a
    `DatasetDict` is; or a mapping of columns.
    """
    folder = cache_folder() / "corpora"
    with explain_full_disk(folder):
        private_folder(folder)
        with TemporaryDirectory(prefix=".", dir=folder) as scratch:
            if isinstance(data, Mapping) and any(map(_is_split, data, data.values())):
                (saved := Path(scratch, "splits")).mkdir()
                for name, rows in data.items():
                    _write(rows, saved / f"{name}.jsonl")
            else:
                saved = Path(scratch, "columns.json" if isinstance(data, Mapping) else "rows.jsonl")
                _write(data, saved)
                if not saved.stat().st_size:
                    raise UserError("data has no stories. Leave it out to use the bundled sample.")
            names = sorted(file.stem for file in saved.glob("*"))
            final = folder / "-".join([fingerprint([saved]), *names, saved.name])
            return final if final.exists() else saved.rename(final)


def _is_split(name: object, rows: Any) -> bool:
    is_table = hasattr(rows, "column_names") or hasattr(rows, "columns")
    return is_table or part_named(str(name)) is not None


def _write(data: Any, path: Path) -> None:
    if hasattr(data, "iloc") and data.ndim == 2:  # A DataFrame, without importing pandas.
        data = (data.reset_index() if any(data.index.names) else data).to_dict("records")
    if not isinstance(data, Iterable):
        raise UserError(
            f"data must be a path, a dataset, a DataFrame or a list, not {excerpt(data)}."
        )
    with path.open("w", encoding="utf-8") as file:
        for item in [data] if isinstance(data, Mapping) else data:
            file.write(json.dumps(item, default=_plain) + "\n")


def _plain(value: Any) -> object:
    """JSON for what is not. A column of dates or pictures plays no part, so it can be empty."""
    if isinstance(value, Path):
        raise UserError(f"data takes one path, or stories, and {value} is among its stories.")
    if isinstance(value, BaseModel):
        return value.model_dump()
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return value.tolist() if hasattr(value, "tolist") else None
