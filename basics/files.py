"""Files and folders that are written whole or not at all, and where downloads are kept."""

import json
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from basics.disk import explain_full_disk
from basics.errors import UserError


def cache_folder() -> Path:
    """Where Analepsis keeps what it can fetch or build again."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "analepsis"


def private_folder(path: Path) -> Path:
    """Make a folder for copies of a user's stories or models, which no other user may enter."""
    path.mkdir(parents=True, exist_ok=True)
    path.chmod(0o700)
    return path


def read_versioned(path: Path, newest: int) -> dict[str, Any]:
    """Read a JSON object that Analepsis stored, whose `format` may be `newest` at most."""
    try:
        fields = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path} is damaged, or is not JSON: {error}.") from error
    version = fields.get("format") if isinstance(fields, dict) else None
    if not isinstance(version, int):
        raise UserError(f"{path} has no format version, so Analepsis did not write it.")
    if version > newest:
        raise UserError(
            f"{path} has format {version}, and this release reads up to {newest}. "
            "Upgrade Analepsis to open it."
        )
    return fields


def is_vacant(path: Path) -> bool:
    """Whether a folder can be made at `path` without losing anything."""
    return not path.exists() or (path.is_dir() and not any(path.iterdir()))


def check_vacant(out: Path) -> None:
    if not is_vacant(out):
        raise UserError(f"{out} already exists. Choose another --out, or remove it first.")


def check_new_file(path: Path, flag: str) -> None:
    if path.exists() or not path.parent.is_dir():
        raise UserError(f"{flag} takes a new file in a folder that exists, and {path} is not.")


def write_text(path: Path, text: str, replace: bool = True) -> None:
    write_bytes(path, text.encode(), replace)


def write_bytes(path: Path, content: bytes, replace: bool = True) -> None:
    """Without `replace`, a file that has appeared at `path` since it was checked is left alone."""
    partial = _beside(path, "partial")
    try:
        with explain_full_disk(path):
            with partial.open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            if not replace:
                try:
                    path.touch(exist_ok=False)
                except FileExistsError:
                    raise _set_aside(partial, path) from None
            partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def whole_folder(path: Path) -> Iterator[Path]:
    """Yield an empty folder that takes the place of `path` if the block ends without an error."""
    old = _beside(path, "old")
    try:
        with _partial_folder(path) as partial:
            yield partial
            follow_umask(partial)
            if path.exists():
                path.rename(old)
            partial.rename(path)
    finally:
        if old.exists() and not path.exists():
            old.rename(path)
        shutil.rmtree(old, ignore_errors=True)


@contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """As `whole_folder`, for a user's `--out`: it replaces nothing, however late that appeared."""
    check_vacant(path := path.resolve())
    with _partial_folder(path) as partial:
        yield partial
        follow_umask(partial)
        try:
            partial.rename(path)  # In one step, this fails on anything but an empty folder.
        except OSError:
            if is_vacant(path):
                raise
            raise _set_aside(partial, path) from None


def follow_umask(folder: Path) -> None:
    """Give a new folder's files its own rights. safetensors lets only a file's owner read it."""
    mode = folder.stat().st_mode & 0o666
    for path in folder.rglob("*"):
        if path.is_file() and not path.is_symlink() and not os.access(path, os.X_OK):
            with suppress(PermissionError):  # Some file systems keep no rights.
                path.chmod(mode)


@contextmanager
def _partial_folder(path: Path) -> Iterator[Path]:
    partial = _beside(path, "partial")
    try:
        with explain_full_disk(path):
            partial.mkdir(parents=True)
            yield partial
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def _set_aside(finished: Path, taken: Path) -> UserError:
    """Keep work whose place another process has taken, and return the error that says so."""
    kept = finished.rename(taken.with_stem(f"{taken.stem}-{uuid.uuid4().hex[:8]}"))
    return UserError(
        f"{taken} already exists: another process wrote it meanwhile, and it is left as it is. "
        f"This command's result is in {kept}."
    )


def _beside(path: Path, role: str) -> Path:
    return path.with_name(f".{path.name}.{role}-{uuid.uuid4().hex[:8]}")
