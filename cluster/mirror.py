"""Writing to an `s3://` URI: the work goes on in a local folder, which the bucket follows."""

import hashlib
import json
import os
import shutil
import socket
import threading
import time
import uuid
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from basics.errors import Failure, UserError
from basics.files import cache_folder, private_folder, write_text
from basics.terminal import say, warn
from cluster.copies import is_in_checkpoint, list_files, stamp
from cluster.lease import Lease
from cluster.storage import MANIFEST, MODEL, NEXT_MODEL, Prefix, model_of, whole_models

SECONDS_BETWEEN = 10


@contextmanager
def mirrored(place: Path | str, resume: bool = False, dry_run: bool = False) -> Iterator[Path]:
    """Yield the folder to work in for a path or a URI. However the block ends, it is uploaded."""
    if isinstance(place, Path):
        yield place
        return
    mirror = Mirror(Prefix(place))
    with ExitStack() as stack:
        try:
            stack.enter_context(FileLock(mirror.root.with_suffix(".lock")).acquire(blocking=False))
        except Timeout:
            raise UserError(f"Another process is writing to {place}.") from None
        if not dry_run:
            stack.enter_context(mirror.lease.held())
        # A start that is killed at once leaves only its log.
        if not resume and not all(name.endswith(".log") for name in mirror.remote.list()):
            raise UserError(
                f"{place} already exists. Choose another --out, or --resume a run there."
            )
        mirror.pull(resume)
        if dry_run:
            mirror.remote.check_writable()
        else:
            stack.callback(mirror.finish)
            stack.enter_context(mirror.uploading_in_background())
        yield mirror.folder


class Mirror:
    def __init__(self, remote: Prefix) -> None:
        self.remote = remote
        name = hashlib.sha256(remote.uri.encode()).hexdigest()[:16]
        self.root = private_folder(cache_folder() / "writing") / name
        self.folder, self.record = self.root / "files", self.root / "bucket.json"
        self.sent: dict[str, str] = {}
        """The files that the bucket has, with the local stamp that each had then."""

    @cached_property
    def lease(self) -> Lease:
        """Take it only under the local lock, which shows that an earlier holder here has ended."""
        if not (holder := self.root.with_suffix(".holder")).exists():
            write_text(holder, uuid.uuid4().hex)
        # Machines may share a home, or be copies of one image.
        return Lease(self.remote, f"{socket.gethostname()}/{holder.read_text()}")

    def pull(self, resume: bool = True) -> None:
        """Start from the bucket, unless it is as we left it and this machine may be ahead."""
        listing = self.remote.list()
        known, unsure = self._recorded()
        differing = {name for name, _ in listing.items() ^ known.items()}
        if resume and self.record.is_file() and differing <= set(unsure):
            self.sent = dict.fromkeys(listing, "")
            return
        if unsure:
            aside = self.folder.rename(f"{self.root}-unsent-{time.time_ns()}")
            warn(f"Files that never reached {self.remote.uri} have been moved to {aside}.")
        shutil.rmtree(self.root, ignore_errors=True)
        self.folder.mkdir(parents=True)
        sources = whole_models(list(filter(None, listing)))
        for name, source in sources.items():
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            self.remote.download(source, self.folder / name)
        stamps = {
            name: own for name, own in list_files(self.folder).items() if sources[name] == name
        }
        self.sent = dict.fromkeys(filter(None, listing), "") | stamps
        write_text(self.record, json.dumps([listing, []]))

    def _recorded(self) -> tuple[dict[str, Any], list[str]]:
        """The bucket after the last whole push, and the names that later ones set out to change."""
        return tuple(json.loads(self.record.read_bytes())) if self.record.is_file() else ({}, [])

    @contextmanager
    def uploading_in_background(self) -> Iterator[None]:
        ended = threading.Event()

        def follow() -> None:
            has_warned = False
            while not ended.wait(SECONDS_BETWEEN):
                try:
                    with suppress(FileNotFoundError):  # Replaced under our hands: next time.
                        self.push(at_rest=False)
                    has_warned = False
                except (UserError, OSError) as error:
                    if not has_warned:
                        warn(f"{error} The work goes on, and the upload is tried again.")
                    has_warned = True

        thread = threading.Thread(target=follow, daemon=True)
        thread.start()
        try:
            yield
        finally:
            ended.set()
            thread.join()

    def finish(self) -> None:
        if list_files(self.folder):
            say(f"Uploading to {self.remote.uri}.")
        try:
            self.push(at_rest=True)
        except UserError as error:
            raise Failure(f"{error} All the files are still in {self.folder}.") from error
        shutil.rmtree(self.root)

    def push(self, at_rest: bool) -> None:
        # Links hold the files as they are now, though the run replaces or prunes them meanwhile.
        held, files = self.root / "held", list_files(self.folder)
        shutil.rmtree(held, ignore_errors=True)
        changed = [name for name in files if self.sent.get(name) != files[name]]
        gone = [n for n in self.sent if n not in files and (at_rest or is_in_checkpoint(n))]
        if not changed and not gone:
            return
        known, unsure = self._recorded()
        spares = self._spares(changed, files)
        unsure = sorted({*unsure, *changed, *gone, *spares.values()})
        write_text(self.record, json.dumps([known, unsure]))
        self.lease.renew()
        try:
            for name in {*changed, *spares}:
                (held / name).parent.mkdir(parents=True, exist_ok=True)
                os.link(self.folder / name, held / name)
            if list_files(self.folder).keys() != files.keys():
                return
            # A model is whole before the checkpoint of its step is, or resuming would pass it by.
            changed = sorted(
                {*changed, *spares},
                key=lambda n: (not model_of(n), _vouching(n), (held / n).stat().st_mtime),
            )
            self._set_aside(spares, held)
            for name in changed:
                before = stamp(held / name)
                if name in spares:
                    self.remote.copy(spares[name], name)
                else:
                    self.remote.upload(name, held / name)
                self.sent[name] = before
        finally:
            shutil.rmtree(held, ignore_errors=True)
        for name in sorted({*gone, *spares.values()}, key=_vouching, reverse=True):
            self.remote.delete(name)
            self.sent.pop(name, None)
        if not at_rest:
            write_text(self.record, json.dumps([self.remote.list(), []]))

    def _spares(self, changed: list[str], files: Iterable[str]) -> dict[str, str]:
        """For each file of a model that replaces one in the bucket, its name in `model.next/`."""
        runs = {found[0] for found in map(model_of, changed) if found}
        replaced = {run for run in runs if run + MODEL + MANIFEST in self.sent}
        return {
            name: found[0] + NEXT_MODEL + found[1]
            for name in files
            if (found := model_of(name)) and found[0] in replaced
        }

    def _set_aside(self, spares: dict[str, str], held: Path) -> None:
        """Upload the new models whole, and only then withdraw the old ones."""
        manifests = [name for name in spares if name.endswith(MODEL + MANIFEST)]
        for name in manifests:
            self.remote.delete(spares[name])  # An earlier try may have left it.
        for name in sorted(spares, key=_vouching):
            self.remote.upload(spares[name], held / name)
        for name in manifests:
            self.remote.delete(name)
            del self.sent[name]


def _vouching(name: str) -> tuple[bool, bool]:
    """A JSON file vouches for those beside it, and a manifest for all of its model."""
    return name.endswith(".json"), name.endswith(f"/{MANIFEST}")
