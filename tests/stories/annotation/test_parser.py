"""Fetching spaCy's model, from a release and an installer that are made on the spot."""

import zipfile

import pytest
import spacy

from basics.errors import UserError
from stories.annotation import parser

CONFIG = f"{parser.MODEL}/{parser.RELEASE}/config.cfg"


@pytest.fixture(autouse=True)
def bare_machine(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(parser, "find_spec", lambda name: None)
    monkeypatch.setattr(spacy.about, "__download_url__", (tmp_path / "releases").as_uri())


@pytest.fixture
def wheel(tmp_path):
    folder = tmp_path / "releases" / parser.RELEASE
    folder.mkdir(parents=True)
    return folder / f"{parser.RELEASE}-py3-none-any.whl"


def fake_conda(folder, status):
    """An installer that writes the model under its --prefix, and then exits with `status`."""
    script = folder / "conda"
    script.write_text(
        f'#!/bin/sh\nPATH=/usr/bin:/bin\nmkdir -p "$(dirname "$4/{CONFIG}")"\n'
        f'echo conda > "$4/{CONFIG}"\necho "no space left"\nexit {status}\n'
    )
    script.chmod(0o755)


def test_fetches_the_release_once(wheel):
    with zipfile.ZipFile(wheel, "w") as archive:
        archive.writestr(CONFIG, "release")
    folder = parser.locate()
    wheel.unlink()
    assert parser.locate() == folder
    assert (folder / "config.cfg").read_text() == "release"


def test_falls_back_on_conda_in_silence(tmp_path, wheel, capfd):
    wheel.write_text("a proxy's error page")
    fake_conda(tmp_path, status=0)
    assert (parser.locate() / "config.cfg").read_text() == "conda\n"
    assert capfd.readouterr().out == ""


def test_a_failed_fetch_leaves_no_model(tmp_path):
    fake_conda(tmp_path, status=1)
    with pytest.raises(UserError, match="no space left"):
        parser.locate()
    assert not (tmp_path / "analepsis" / parser.RELEASE).exists()


def test_names_the_fix_when_nothing_can_be_reached():
    with pytest.raises(UserError, match="python -m spacy download en_core_web_sm"):
        parser.locate()
