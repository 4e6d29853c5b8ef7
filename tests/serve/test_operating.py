"""A server under load, failures and replacement."""

import shutil
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import yaml

import analepsis as api

pytestmark = pytest.mark.slow

SHORT = {"text": "Ann ran.", "length": 2, "seed": 0}
LONG = {"text": "Ann ran.", "length": 50, "n": 16, "guided": True}
MIXED = [
    ("bpot/plan", SHORT),
    ("bpot/story", SHORT),
    ("bpot/story", SHORT | {"stream": True}),
    ("graphplan/plan", SHORT),
    ("graphplan/story", SHORT),
    ("graphplan/next", {"text": "Two dinners"}),
]
MALFORMED = [
    b"{",
    {"text": " "},
    {"text": "Hi.", "n": 0},
    {"text": "Hi.", "model": "x"},
    b" " * 300_000,
]


def test_2000_mixed_requests_get_their_own_answers_in_flat_memory(server):
    expected = [server.call(f"v1/{route}", body).text for route, body in MIXED]

    def is_right(number):
        route, body = MIXED[number % len(MIXED)]
        if number % 10 == 9:
            return 400 < server.call(f"v1/{route}", MALFORMED[number // 10 % 5]).status < 500
        return server.call(f"v1/{route}", body).text == expected[number % len(MIXED)]

    memory = []
    with ThreadPoolExecutor(32) as pool:
        for start in range(0, 3000, 500):
            assert all(pool.map(is_right, range(start, start + 500)))
            memory.append(sum(p.memory_full_info().pss for p in server.process.children(True)))
    print("GB after each 500 requests:", [round(size / 1e9, 3) for size in memory])
    # The first thousand fill the allocators' and Ray's buffers, which adds about 5%.
    assert memory[-1] < 1.03 * memory[1]


def test_overload_gets_quick_503s_and_clients_that_leave_stop_costing(server):
    [replica], leave = server.replicas("BPOT"), threading.Event()

    def ask(_):
        started = time.monotonic()
        try:
            with server.open("v1/bpot/story", LONG | {"stream": True}, timeout=20) as response:
                if response.status == 200:
                    leave.wait(20)
                return response.status, response.headers["Retry-After"], time.monotonic() - started
        except TimeoutError:
            return None, None, None

    with ThreadPoolExecutor(200) as pool:
        refused = [reply for reply in pool.map(ask, range(200)) if reply[0] == 503]
    print(f"{len(refused)} refused, the slowest in {max(reply[2] for reply in refused):.2f} s")
    assert len(refused) >= 200 - 128 and {reply[1] for reply in refused} == {"2"}
    assert max(reply[2] for reply in refused) < 5
    # Each of the requests that were taken on is over a minute of work.
    server.until(lambda: replica.cpu_percent(1) < 20, seconds=40)
    assert server.call("v1/bpot/story", SHORT).status == 200


@pytest.mark.parametrize("deployment", ["BPOT", "Ingress"])
def test_service_returns_after_a_replica_is_killed(server, deployment):
    expected, [replica] = server.call("v1/bpot/story", SHORT).text, server.replicas(deployment)
    replica.kill()
    started = time.monotonic()
    if deployment == "BPOT":
        server.until(lambda: server.call("healthz").status == 503, 30)
        assert server.call("v1/graphplan/plan", SHORT).status == 200
    server.until(lambda: server.call("v1/bpot/story", SHORT).text == expected)
    print(f"{deployment} was back after {time.monotonic() - started:.0f} s")
    server.until(lambda: server.call("healthz").status == 200, 10)


def test_a_key_a_deadline_and_replacing_a_model_without_dropping_a_request(
    serving, trained_run, quick, tmp_path
):
    other, live = api.train(out=tmp_path / "other", seed=1, **quick), tmp_path / "live"
    broken = shutil.copytree(other / "model", tmp_path / "broken")
    (broken / "story" / "model.safetensors").write_bytes(b"cut short")
    live.symlink_to(trained_run / "model")
    with serving(live, "--deadline", 8, ANALEPSIS_API_KEY="sesame") as server:
        key, answers, done = {"Authorization": "Bearer sesame"}, [], threading.Event()
        assert server.call("v1/models").refused(401, None, "Bearer")
        assert server.call("metrics", headers={"Authorization": "Bearer open"}).status == 401
        assert server.call("healthz").status == server.call("").status == 200
        assert server.call("v1/graphplan/plan", SHORT, key).refused(404, None, "No graphplan")
        assert server.call("v1/bpot/story", LONG, key).refused(404, "guided", "GraphPlan")
        late, [replica] = LONG | {"guided": False, "stream": True}, server.replicas("BPOT")
        with server.open("v1/bpot/story", late, key) as stream:
            replica.suspend()  # However fast the machine, both requests now miss the deadline.
            assert server.call("v1/bpot/story", SHORT, key).refused(503, None, "deadline of 8 s")
            assert b"event: error" in stream.read()
            replica.resume()

        def keep_asking():
            while not done.wait(0.3):
                answers.append(server.call("v1/bpot/story", SHORT, key))

        def go_live(folder, message):
            live.unlink()
            live.symlink_to(folder)
            server.process.send_signal(signal.SIGHUP)
            server.said(message)
            return server.call("v1/bpot/story", SHORT, key).json["stories"][0]["text"]

        old, new = (api.load(run).write(**SHORT).text for run in (trained_run, other))
        with ThreadPoolExecutor(2) as pool:
            clients = [pool.submit(keep_asking) for _ in range(2)]
            try:
                assert go_live(other / "model", f"Now serving {other}") == new != old
                assert go_live(broken, "were not replaced. Cannot load") == new
                assert go_live(trained_run / "model", f"Now serving {trained_run}") == old
            finally:
                done.set()
        assert [client.exception() for client in clients] == [None, None]
        print(len(answers), "requests during three replacements")
        assert {reply.status for reply in answers} == {200}


DEPLOY = """
import json, sys, time, urllib.request
from pathlib import Path
from cluster.connection import connect
with connect(Path("log")):
    import ray, yaml
    from ray import serve
    from ray.serve.schema import ServeDeploySchema
    config = ServeDeploySchema.model_validate(yaml.safe_load(Path("config.yaml").read_text()))
    serve.start(http_options=config.http_options.model_dump())
    serve.context._get_global_client().deploy_apps(config, _blocking=True)
    ask = urllib.request.Request(
        "http://127.0.0.1:8000/v1/bpot/story", b'{"text": "Hi.", "guided": true}',
        {"Content-Type": "application/json", "Authorization": "Bearer sesame"},
    )
    answer = json.load(urllib.request.urlopen(ask))
    deployments = sorted(serve.status().applications["analepsis"].deployments)
print(json.dumps([deployments, len(answer["stories"])]))
"""


def test_the_config_file_deploys(
    offline, chat_folder, trained_run, graph_run, tmp_path, monkeypatch
):
    """As `serve deploy` does it, but without the dashboard, and on this machine's CPUs."""
    config = yaml.safe_load((Path(__file__).parents[2] / "serve" / "config.yaml").read_text())
    [application] = config["applications"]
    config["http_options"]["host"] = "127.0.0.1"
    application["args"]["models"] = [str(chat_folder), str(trained_run), str(graph_run)]
    for deployment in application["deployments"]:
        deployment["ray_actor_options"] = {"num_cpus": 0.25}
    (tmp_path / "config.yaml").write_text(yaml.safe_dump(config))
    monkeypatch.setenv("ANALEPSIS_API_KEY", "sesame")
    printed = subprocess.check_output(
        [*offline, sys.executable, "-c", DEPLOY], cwd=tmp_path, text=True
    )
    assert printed == '[["BPOT", "GraphPlan", "Ingress", "Prose"], 1]\n'
