"""A program written against the release keeps working: its public names may only grow."""

import pytest

from tests.release import surface
from tests.release.surface import broken_promises, entry


def test_commands_and_flags(expected):
    assert broken_promises(expected["commands"], surface.commands()) == []


def test_configuration_keys(expected, stored):
    assert broken_promises(expected["configuration_keys"], surface.configuration_keys(stored)) == []


def test_python_names_and_signatures(expected, stored):
    assert broken_promises(expected["python_names"], surface.python_names(stored)) == []


@pytest.mark.slow
def test_http_routes_and_their_fields(expected, stored):
    assert broken_promises(expected["routes"], surface.routes(stored)) == []


def test_a_serve_config_file_still_builds_the_application(stored):
    from ray.serve import Application

    from serve.application import build

    arguments = {
        "models": [f"one={stored}/models/bpot", f"{stored}/models/graphplan"],
        "allow_no_key": True,
        "cors": ["http://localhost"],
        "deadline": 10,
        "queue": 4,
        "device": "cpu",
        "precision": "fp32",
    }
    assert isinstance(build(arguments), Application)


def test_only_a_loss_or_a_new_requirement_breaks_a_promise():
    released = {"score": entry(["--json"]), "tally": entry(["--key"], ["--key"])}
    assert broken_promises(released, released | {"tally": entry(["--key", "--new"])}) == []
    assert broken_promises(released, {"score": entry(["--new"], ["--new"])}) == [
        "score has lost --json",
        "score requires --new",
        "tally is gone",
    ]
