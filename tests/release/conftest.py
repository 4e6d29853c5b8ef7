import json

import pytest

from tests.release.behaviour import HERE, STORED, copy_fixtures


@pytest.fixture
def stored(tmp_path):
    """A copy of what the release stored, which a test may change."""
    return copy_fixtures(STORED, tmp_path / "stored")


@pytest.fixture(scope="session")
def expected():
    """What the release itself did, by the name of the file in `expected/`."""
    return {file.stem: json.loads(file.read_text()) for file in HERE.glob("expected/*.json")}
