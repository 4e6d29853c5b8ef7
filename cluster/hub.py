"""`hf://owner/name`: a model folder that is a repository on the Hugging Face Hub."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from basics.errors import UserError
from basics.terminal import say

MANIFEST = "manifest.json"
CARD, ATTRIBUTES = "README.md", ".gitattributes"


@dataclass(frozen=True)
class HubModel:
    repo: str
    revision: str | None = None

    @property
    def uri(self) -> str:
        return f"hf://{self.repo}" + (f"@{self.revision}" if self.revision else "")

    @classmethod
    def cached_at(cls, folder: Path) -> Self | None:
        """The model, at its commit, that `download` has put into this folder."""
        found = re.search(r"/models--([^/]+?)--([^/]+)/snapshots/(\w+)$", folder.as_posix())
        is_ours = found and (folder / MANIFEST).is_file()
        return cls(f"{found[1]}/{found[2]}", found[3]) if found and is_ours else None

    def at(self, revision: str) -> Self:
        return replace(self, revision=revision)

    def download(self) -> Path:
        """Its folder in the Hub's cache. The cache alone is enough if the Hub is out of reach."""
        from huggingface_hub import hf_hub_download, snapshot_download

        with self._explained("download"):
            # The manifest comes first, so that another library's model is refused unread.
            manifest = Path(hf_hub_download(self.repo, MANIFEST, revision=self.revision))
            return Path(snapshot_download(self.repo, revision=manifest.parent.name))

    def upload(
        self,
        files: Mapping[str, Path | bytes],
        model_files: Callable[[Collection[str]], list[str]],
        private: bool | None,
    ) -> Self:
        """Commit the files at once, and delete the other `model_files` that are there.

        With `private` unset, a new repository is private, and an existing one stays as it is.
        """
        from huggingface_hub import (
            CommitOperation,
            CommitOperationAdd,
            CommitOperationDelete,
            HfApi,
        )

        api = HfApi()
        with self._explained("upload to"):
            api.create_repo(self.repo, private=private is not False, exist_ok=True)
            found = api.model_info(self.repo)
            present = {file.rfilename for file in found.siblings or ()}
            state = "private" if found.private else "public"
            if private not in (None, bool(found.private)):
                raise UserError(f"{self.uri} exists and is {state}. Change that on the Hub first.")
            is_ours = MANIFEST in present and model_files(present)
            if not is_ours and present - {CARD, ATTRIBUTES}:
                raise UserError(f"{self.uri} holds something else. Choose another repository.")
            stale = set(model_files(present)) - files.keys()
            operations: list[CommitOperation] = [
                *map(CommitOperationDelete, sorted(stale)),
                *(CommitOperationAdd(name, content) for name, content in files.items()),
            ]
            commit = api.create_commit(
                self.repo, operations, commit_message="Upload the model", parent_commit=found.sha
            )
        say(f"The repository is {state}.")
        return self.at(commit.oid)

    @contextmanager
    def _explained(self, verb: str) -> Iterator[None]:
        from httpx2 import HTTPError
        from huggingface_hub import errors

        try:
            yield
        except UserError:
            raise
        except (HTTPError, OSError, ValueError, RuntimeError) as error:
            status = getattr(getattr(error, "response", None), "status_code", None)
            if isinstance(error, errors.RemoteEntryNotFoundError):
                cause = f"it has no {MANIFEST}, so `analepsis push` did not make it."
            elif isinstance(error, errors.RevisionNotFoundError):
                cause = "it has no such branch, tag or commit."
            elif isinstance(error, errors.RepositoryNotFoundError) or status in (401, 403):
                cause = (
                    "there is no such repository, or you lack the right. Check the name, "
                    "and log in with `hf auth login` or HF_TOKEN."
                )
            else:
                cause = " ".join(str(error.__cause__ or error).split())
            raise UserError(f"Cannot {verb} {self.uri}: {cause}") from error


def hub_model(place: object) -> HubModel | None:
    """The model, if this is an `hf://` URI. `Path` makes `hf:/owner` of it, which counts too."""
    found = re.match(r"(?i)hf:/+(.*)", str(place))
    if not found or Path(str(place)).exists():
        return None
    parts = re.fullmatch(r"(?:models/)?(\w[\w.-]*/\w[\w.-]*)(?:@(.+?))?/?", found[1], re.ASCII)
    if not parts:
        raise UserError(f"hf://{found[1]} is not like hf://owner/name or hf://owner/name@revision.")
    return HubModel(parts[1], parts[2])
