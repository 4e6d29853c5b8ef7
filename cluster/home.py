"""The node where a command was given, and its disk, as workers on other nodes reach them."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Self, TypeVar

from basics.files import cache_folder
from cluster.copies import copy_of, list_files, origin

T = TypeVar("T")

CHUNK_BYTES = 32 << 20


@dataclass(frozen=True)
class Home:
    node: str | None = None
    """Ray's id for it; nothing where there is no Ray."""

    @classmethod
    def current(cls) -> Self:
        import ray

        return cls(ray.get_runtime_context().get_node_id())

    @property
    def is_here(self) -> bool:
        return self.node is None or self == self.current()

    @property
    def selector(self) -> dict[str, str]:
        """The label selector that schedules something there."""
        assert self.node is not None
        return {"ray.io/node-id": self.node}

    def call(self, function: Callable[..., T], *arguments: object) -> T:
        if self.is_here:
            return function(*arguments)
        import ray

        try:
            return ray.get(_home_actor(self).call.remote(function, *arguments))
        except ray.exceptions.RayTaskError as error:
            raise error.cause from error

    def fetch(self, path: Path) -> Path:
        """A path on this node that holds what `path` does there."""
        if self.is_here:
            return path
        source, listing = self.call(origin, str(path)), self.call(list_files, path)
        return copy_of(source, listing, lambda name, file: self._download(path / name, file))

    @contextmanager
    def temporary_copy(self, folder: Path) -> Iterator[Path]:
        """As `fetch`, for a folder that is read once: no copy is kept."""
        if self.is_here:
            yield folder
            return
        with _scratch() as scratch:
            for name in self.call(list_files, folder):
                self._download(folder / name, scratch / name)
            yield scratch

    @contextmanager
    def staging_folder(self, folder: Path) -> Iterator[Path]:
        """Yield a folder here whose files end up in that empty `folder` there."""
        if self.is_here:
            yield folder
            return
        with _scratch() as scratch:
            yield scratch
            for name in list_files(scratch):
                with (scratch / name).open("rb") as file:
                    while chunk := file.read(CHUNK_BYTES):
                        self.call(_append, folder / name, chunk)

    def _download(self, file: Path, to: Path) -> None:
        to.parent.mkdir(parents=True, exist_ok=True)
        with to.open("wb") as copy:
            while chunk := self.call(_read, file, copy.tell()):
                copy.write(chunk)


class _HomeActor:
    def call(self, function: Callable[..., T], *arguments: object) -> T:
        return function(*arguments)


@cache
def _home_actor(home: Home) -> Any:
    """It belongs to the worker that asks for it, and ends with it."""
    import ray

    options = {"num_cpus": 0, "label_selector": home.selector, "scheduling_strategy": "DEFAULT"}
    # A step's log must not queue behind a checkpoint that is being sealed.
    return ray.remote(max_concurrency=2, **options)(_HomeActor).remote()


@contextmanager
def _scratch() -> Iterator[Path]:
    """Beside the caches, since a checkpoint can be too large for /tmp."""
    cache_folder().mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="transfer-", dir=cache_folder()) as folder:
        yield Path(folder)


def _read(file: Path, offset: int) -> bytes:
    with file.open("rb") as content:
        content.seek(offset)
        return content.read(CHUNK_BYTES)


def _append(file: Path, chunk: bytes) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    with file.open("ab") as content:
        content.write(chunk)
