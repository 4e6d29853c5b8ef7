from pathlib import Path

import pytest

from cluster.connection import _proxy_exceptions, output_location


def test_a_jobs_relative_output_goes_outside_its_uploaded_folder(tmp_path, monkeypatch):
    uploaded = tmp_path / "runtime_resources" / "working_dir_files"
    uploaded.mkdir(parents=True)
    monkeypatch.chdir(uploaded)
    assert output_location(Path("runs/a")) == uploaded / "runs/a"
    monkeypatch.setenv("RAY_JOB_CONFIG_JSON_ENV_VAR", "{}")
    assert output_location(Path("runs/a")) == Path.home().resolve() / "analepsis/runs/a"
    assert output_location(tmp_path / "b") == tmp_path / "b"


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({}, "127.0.0.1,localhost,::1"),
        ({"NO_PROXY": ".lab.example"}, ".lab.example,127.0.0.1,localhost,::1"),
        ({"no_proxy": "*"}, "*"),
    ],
)
def test_the_users_own_proxy_exceptions_are_kept(monkeypatch, given, expected):
    monkeypatch.setattr("os.environ", given)
    assert _proxy_exceptions() == {"no_proxy": expected, "NO_PROXY": expected}
