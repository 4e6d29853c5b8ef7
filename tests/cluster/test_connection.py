from pathlib import Path

from cluster.connection import output_location


def test_a_jobs_relative_output_goes_outside_its_uploaded_folder(tmp_path, monkeypatch):
    uploaded = tmp_path / "runtime_resources" / "working_dir_files"
    uploaded.mkdir(parents=True)
    monkeypatch.chdir(uploaded)
    assert output_location(Path("runs/a")) == uploaded / "runs/a"
    monkeypatch.setenv("RAY_JOB_CONFIG_JSON_ENV_VAR", "{}")
    assert output_location(Path("runs/a")) == Path.home().resolve() / "analepsis/runs/a"
    assert output_location(tmp_path / "b") == tmp_path / "b"
