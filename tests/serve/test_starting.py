"""What is refused before any Ray starts."""

import socket

import pytest


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--host", "0.0.0.0", "--port", 0], ["ANALEPSIS_API_KEY", "--allow-no-key"]),
        (["--port", 0, "--allow-host", "http://a.test"], ["allow_hosts", "no port"]),
        (["--host", "example"], ["IP address"]),
        (["--port", 0, "--deadline", 0], ["deadline"]),
        (["--port", 0, "nowhere"], ["nowhere", "does not exist"]),
    ],
)
def test_a_wrong_start_is_refused(analepsis, trained_run, monkeypatch, arguments, words):
    monkeypatch.delenv("ANALEPSIS_API_KEY", raising=False)
    assert analepsis("serve", trained_run, *arguments).refused(*words)


def test_a_taken_port_and_a_name_used_twice_are_refused(analepsis, trained_run):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = analepsis("serve", trained_run, "--port", taken.getsockname()[1])
    assert result.refused("in use", "--port")
    assert analepsis("serve", trained_run, trained_run / "model", "--port", 0).refused("Two models")
