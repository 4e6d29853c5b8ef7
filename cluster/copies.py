"""Local copies of files and folders that lie elsewhere, each kept until its original changes."""

import hashlib
import os
from collections.abc import Callable, Mapping
from pathlib import Path, PurePosixPath

from filelock import FileLock

from basics.files import cache_folder, private_folder, whole_folder, write_text

Listing = Mapping[str, str]
"""Each file's relative name, and a stamp that changes with it. A lone file is named ``."""

SOURCE = ".source"


def list_files(path: Path) -> dict[str, str]:
    """Hidden files are left out: in our folders they are still being written."""
    files = [path] if path.is_file() else []
    for folder, folders, names in os.walk(path):
        folders[:] = [name for name in folders if not name.startswith(".")]
        files += [Path(folder, name) for name in names if not name.startswith(".")]
    names = ["" if file == path else file.relative_to(path).as_posix() for file in files]
    return dict(zip(names, map(stamp, files), strict=True))


def stamp(file: Path) -> str:
    facts = file.stat()
    return f"{facts.st_size}-{facts.st_mtime_ns}"


def is_in_checkpoint(name: str) -> bool:
    return "checkpoints" in PurePosixPath(name).parts[:-1]


def copy_of(source: str, listing: Listing, download: Callable[[str, Path], None]) -> Path:
    """The cached copy of `source`. A run that is read as a model comes without its checkpoints."""
    wanted = sorted(item for item in listing.items() if not is_in_checkpoint(item[0]))
    digest = hashlib.sha256(repr((source, wanted)).encode()).hexdigest()[:16]
    folder, name = private_folder(cache_folder() / "copies") / digest, PurePosixPath(source).name
    with FileLock(folder.with_suffix(".lock")):
        if not folder.exists():
            with whole_folder(folder) as partial:
                for file, _ in wanted:
                    (partial / name / file).parent.mkdir(parents=True, exist_ok=True)
                    download(file, partial / name / file)
                write_text(partial / SOURCE, source)
        (folder / SOURCE).touch()
    return folder / name


def latest_copy(source: str) -> Path | None:
    """The copy of `source` that was last known to be current, if there is any."""
    notes = (cache_folder() / "copies").glob(f"[!.]*/{SOURCE}")
    own = [note for note in notes if note.read_text("utf-8") == source]
    latest = max(own, key=lambda note: note.stat().st_mtime_ns, default=None)
    return latest and latest.with_name(PurePosixPath(source).name)


def origin(path: str) -> str:
    """What `path` is a copy of, or else itself."""
    note = Path(path).parent / SOURCE
    return note.read_text("utf-8") if note.is_file() else path
