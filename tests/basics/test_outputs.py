import errno
import os

import pytest

from basics.disk import explain_full_disk
from basics.errors import Failure, UserError
from basics.files import new_folder, write_text

FULL = OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def contents(folder):
    return sorted(file.read_text() for file in folder.rglob("*") if file.is_file())


def test_a_folder_that_appears_meanwhile_is_kept_and_so_is_the_result(tmp_path):
    out = tmp_path / "out"
    with pytest.raises(UserError, match="already exists") as error, new_folder(out) as slow:  # noqa: PT012
        (slow / "file").write_text("slow")
        with new_folder(out) as quick:
            (quick / "file").write_text("quick")
    [kept] = tmp_path.glob("out-*")
    assert (contents(out), contents(kept)) == (["quick"], ["slow"])
    assert str(kept) in str(error.value)


def test_so_is_a_file(tmp_path):
    write_text(tmp_path / "a.json", "first", replace=False)
    with pytest.raises(UserError, match=r"result is in .*a-\w+\.json"):
        write_text(tmp_path / "a.json", "second", replace=False)
    assert (tmp_path / "a.json").read_text() == "first"
    assert contents(tmp_path) == ["first", "second"]


def test_a_full_disk_names_the_file_by_its_final_path_and_leaves_nothing(tmp_path, monkeypatch):
    def refuse(_):
        raise FULL

    monkeypatch.setattr(os, "fsync", refuse)
    message = f"^The disk is full, so {tmp_path}/out/a.json cannot be written"
    with pytest.raises(Failure, match=message), new_folder(tmp_path / "out") as folder:
        write_text(folder / "a.json", "{}")
    assert not list(tmp_path.iterdir())


def test_other_errors_pass_unchanged(tmp_path):
    with pytest.raises(FileNotFoundError), explain_full_disk(tmp_path):
        (tmp_path / "missing").read_text()
