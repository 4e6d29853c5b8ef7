"""`s3://` URIs: reading what lies under one as a local path."""

import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path, PurePosixPath

from basics.errors import UserError
from cluster.copies import copy_of
from cluster.hub import hub_model

TRIES = 3
_OVERTAKEN = ("PreconditionFailed", "ConditionalRequestConflict", "NoSuchKey")
MODEL, NEXT_MODEL, MANIFEST = "model/", "model.next/", "manifest.json"
"""A bucket replaces `model/` file by file, and has no manifest there while that goes on. So the new
model is first put whole into `model.next/`, which stands in for it meanwhile."""


def as_uri(place: object) -> str | None:
    """The URI, if this is one. `Path` makes `s3:/bucket` of it, which counts too."""
    found = re.match(r"([A-Za-z][A-Za-z0-9]+):/+(.*)", str(place))
    if not found or Path(str(place)).exists():
        return None
    if found[1].lower() == "hf":
        raise UserError(f"{place} cannot be read here. Copy a model first with `analepsis export`.")
    if found[1].lower() != "s3" or not found[2]:
        raise UserError(f"{place} is neither a path nor like s3://bucket/name, the one URI known.")
    return f"s3://{PurePosixPath(found[2])}"


def local(place: str | Path) -> Path:
    """The path itself, or a downloaded copy of what the URI names."""
    if (uri := as_uri(place)) is None:
        return Path(place)
    for _ in range(TRIES):
        folder = Prefix(uri)
        listing = folder.list()
        if f"{uri}/".endswith(f"/{MODEL}") and MANIFEST not in listing:
            spare = Prefix(f"{uri}/".removesuffix(MODEL) + NEXT_MODEL.rstrip("/"))
            if MANIFEST in (own := spare.list()):
                folder, listing = spare, own
        if not listing:
            raise UserError(f"{uri} does not exist.")
        sources = whole_models(listing)
        try:
            stamps = {name: listing[source] for name, source in sources.items()}
            return copy_of(uri, stamps, partial(_download_version, folder, listing, sources))
        except _Changed:
            continue
    raise UserError(f"{uri} keeps changing while it is read. Wait for the run that writes it.")


def model_of(name: str) -> tuple[str, str] | None:
    """For a file of a model in a run: the run's prefix, and the file's name in the model."""
    found = re.fullmatch(rf"((?:.*?/)??)(?:{MODEL}|{re.escape(NEXT_MODEL)})(.+)", name)
    return (found[1], found[2]) if found else None


def whole_models(listing: Collection[str]) -> dict[str, str]:
    """Each file that a reader should have, and the bucket's name for it. No model is half there."""
    sources = {}
    for name in listing:
        run, inner = model_of(name) or ("", None)
        if inner is None or (run + "run.json" not in listing and name == run + MODEL + inner):
            sources[name] = name
            continue
        whole = (run + own for own in (MODEL, NEXT_MODEL) if run + own + MANIFEST in listing)
        if name == next(whole, "") + inner:
            sources[run + MODEL + inner] = name
    return sources


def local_model(place: str | Path) -> Path:
    """Like `local`, for a model, which may also be on the Hugging Face Hub."""
    return model.download() if (model := hub_model(place)) else local(place)


class Prefix:
    """A folder or one file in a bucket. Credentials and the endpoint are boto3's usual ones."""

    def __init__(self, uri: str) -> None:
        import boto3
        from botocore.config import Config

        self.uri = uri
        self.bucket, _, self.key = uri.removeprefix("s3://").partition("/")
        with self._explained("reach"):
            settings = Config(connect_timeout=10, retries={"mode": "standard"})
            self.client = boto3.Session().client("s3", config=settings)

    def list(self) -> dict[str, str]:
        """Each file's name under the prefix, and its ETag."""
        inside, files, lone = f"{self.key}/".lstrip("/"), {}, {}
        with self._explained("list"):
            pages = self.client.get_paginator("list_objects_v2")
            for page in pages.paginate(Bucket=self.bucket, Prefix=self.key):
                for entry in page.get("Contents", ()):
                    key, name = entry["Key"], entry["Key"].removeprefix(inside)
                    if key == self.key:
                        lone[""] = entry["ETag"]
                    # That leaves out hidden files, folder markers, and keys that lead upward.
                    elif key.startswith(inside) and all(p[:1].strip(".") for p in name.split("/")):
                        files[name] = entry["ETag"]
        return files or lone

    def download(self, name: str, file: Path) -> None:
        with self._explained("read"):
            self.client.download_file(self.bucket, self._key(name), str(file))

    def upload(self, name: str, file: Path) -> None:
        with self._explained("write to"):
            self.client.upload_file(str(file), self.bucket, self._key(name))

    def copy(self, name: str, to: str) -> None:
        with self._explained("write to"):
            source = {"Bucket": self.bucket, "Key": self._key(name)}
            self.client.copy(source, self.bucket, self._key(to))

    def read(self, name: str) -> tuple[str, str] | None:
        """A small file's text and its ETag, or nothing if there is no such file."""
        with self._explained("read"), suppress(self.client.exceptions.NoSuchKey):
            found = self.client.get_object(Bucket=self.bucket, Key=self._key(name))
            return found["Body"].read().decode(), found["ETag"]
        return None

    def swap(self, name: str, tag: str | None, text: str) -> bool:
        """Write a small file only if it still has this ETag, or with none is still absent."""
        condition = {"IfMatch": tag} if tag else {"IfNoneMatch": "*"}
        with self._explained("write to"):
            try:
                self.client.put_object(
                    Bucket=self.bucket, Key=self._key(name), Body=text, **condition
                )
            except self.client.exceptions.ClientError as error:
                if error.response["Error"]["Code"] not in _OVERTAKEN:
                    raise
                return False
        return True

    def delete(self, name: str) -> None:
        with self._explained("delete from"):
            self.client.delete_object(Bucket=self.bucket, Key=self._key(name))

    def check_writable(self) -> None:
        with self._explained("write to"):
            self.client.put_object(Bucket=self.bucket, Key=self._key(".probe"), Body=b"")
        self.delete(".probe")

    def tag(self, name: str) -> str:
        with self._explained("read"):
            return self.client.head_object(Bucket=self.bucket, Key=self._key(name))["ETag"]

    def _key(self, name: str) -> str:
        return "/".join(filter(None, (self.key, name)))

    @contextmanager
    def _explained(self, verb: str) -> Iterator[None]:
        from boto3.exceptions import Boto3Error
        from botocore.exceptions import BotoCoreError, ClientError

        try:
            yield
        except (Boto3Error, BotoCoreError, ClientError) as error:
            raise UserError(
                f"Cannot {verb} {self.uri}: {' '.join(str(error).split()).rstrip('.')}. "
                "Check the bucket's name, the AWS credentials and their rights."
            ) from error


class _Changed(Exception):
    pass


def _download_version(
    folder: Prefix, listing: dict[str, str], sources: dict[str, str], name: str, file: Path
) -> None:
    folder.download(name := sources[name], file)
    # A run's logs grow all the time. Only weights from two different steps must not be mixed.
    if name.endswith(".safetensors") and folder.tag(name) != listing[name]:
        raise _Changed
