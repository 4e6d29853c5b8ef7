from pathlib import Path

from cluster.connection import lasting


def test_a_jobs_relative_output_goes_outside_its_uploaded_folder(tmp_path, monkeypatch):
    uploaded = tmp_path / "runtime_resources" / "working_dir_files"
    uploaded.mkdir(parents=True)
    monkeypatch.chdir(uploaded)
    assert lasting(Path("runs/a")) == uploaded / "runs/a"
    monkeypatch.setenv("RAY_JOB_CONFIG_JSON_ENV_VAR", "{}")
    assert lasting(Path("runs/a")) == Path.home().resolve() / "analepsis/runs/a"
    assert lasting(tmp_path / "b") == tmp_path / "b"
