"""Writing to an `s3://` URI: the work goes on in a local folder, which the bucket follows."""

import hashlib
import json
import os
import re
import shutil
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from basics.errors import Failure, UserError
from basics.files import cache_folder, write_text
from basics.terminal import say, warn
from cluster.copies import is_in_checkpoint, list_files, stamp
from cluster.storage import Prefix

SECONDS_BETWEEN = 10
MANIFEST = "model/manifest.json"
"""A model is replaced file by file, so the bucket has none of this while that goes on."""


@contextmanager
def mirrored(place: Path | str, resume: bool = False, dry_run: bool = False) -> Iterator[Path]:
    """Yield the folder to work in for a path or a URI. However the block ends, it is uploaded."""
    if isinstance(place, Path):
        yield place
        return
    remote = Prefix(place)
    # A start that is killed at once leaves only its log.
    if not resume and not all(name.endswith(".log") for name in remote.list()):
        raise UserError(f"{place} already exists. Choose another --out, or --resume a run there.")
    remote.check_writable()
    mirror = Mirror(remote)
    try:
        lock = FileLock(mirror.root.with_suffix(".lock")).acquire(blocking=False)
    except Timeout:
        raise UserError(f"Another process is writing to {place}.") from None
    with lock:
        mirror.pull(resume)
        if dry_run:
            yield mirror.folder
            return
        try:
            with mirror.uploading_in_background():
                yield mirror.folder
        finally:
            mirror.finish()


class Mirror:
    def __init__(self, remote: Prefix) -> None:
        self.remote = remote
        self.root = (
            cache_folder() / "writing" / hashlib.sha256(remote.uri.encode()).hexdigest()[:16]
        )
        self.root.parent.mkdir(parents=True, exist_ok=True)
        self.folder, self.record = self.root / "files", self.root / "bucket.json"
        self.sent: dict[str, str] = {}
        """The files that the bucket has, with the local stamp that each had then."""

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
        for name in filter(None, listing):
            model = re.match(r"(.*?)(?<![^/])model/", name)
            if model is None or model[1] + MANIFEST in listing:
                (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
                self.remote.download(name, self.folder / name)
        self.sent = dict.fromkeys(filter(None, listing), "") | list_files(self.folder)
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
        write_text(self.record, json.dumps([known, sorted({*unsure, *changed, *gone})]))
        try:
            for name in changed:
                (held / name).parent.mkdir(parents=True, exist_ok=True)
                os.link(self.folder / name, held / name)
            if list_files(self.folder).keys() != files.keys():
                return
            # JSON files vouch for the others, so they go last, in the order they were written.
            changed.sort(key=lambda name: (name.endswith(".json"), (held / name).stat().st_mtime))
            for name in changed:
                if name.endswith(MANIFEST) and name in self.sent:
                    self.remote.delete(name)
            for name in changed:
                before = stamp(held / name)
                self.remote.upload(name, held / name)
                self.sent[name] = before
        finally:
            shutil.rmtree(held, ignore_errors=True)
        for name in sorted(gone, key=lambda name: not name.endswith(".json")):
            self.remote.delete(name)
            del self.sent[name]
        if not at_rest:
            write_text(self.record, json.dumps([self.remote.list(), []]))
