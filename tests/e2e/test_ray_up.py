"""`ray up` on two machines, then the bare `ray job submit -- python rl/train.py`.

A machine is an sshd on a loopback address, with a user and a home of its own. All runs in new
network and process namespaces, so nothing gets out, and all ends when their first process does.
"""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

import pytest
import yaml

import analepsis
from cluster.connection import PRIVATE, private_home
from rl.trainer.logger import read_lines

pytestmark = pytest.mark.slow

HEAD, WORKER = "127.0.0.1", "127.0.0.2"
SSHD = shutil.which("sshd", path=f"{os.environ['PATH']}:/usr/sbin")

# PRIVATE keeps Ray from finding its address by way of a public one. It also makes the command
# line, and only that, refuse a second node.
RAY = """
import sys, types
from ray.scripts import scripts
scripts.ray_constants = types.SimpleNamespace(**vars(scripts.ray_constants))
scripts.ray_constants.ENABLE_RAY_CLUSTER = True
sys.exit(scripts.main())
"""

SESSION = """
set -eu
cd "$1"
for machine in 127.*; do
  unshare --pid --fork --mount-proc bash -c "
    mount --bind $machine/passwd /etc/passwd && mount --bind group /etc/group &&
    exec unshare --map-user=1000 --map-group=1000 $3 -D -e -f $1/$machine/sshd_config" &
done
cd "$2"

up() {
  ray up --yes "$1/cluster.yaml"
  ray exec "$1/cluster.yaml" "RAY_ADDRESS=127.0.0.1:6379 python $1/wait_for_nodes.py"
}
up "$1"
# The second has to replace the running Ray, on both machines.
up "$1"

ray dashboard --port 8266 "$1/cluster.yaml" </dev/null &
export RAY_API_SERVER_ADDRESS=http://127.0.0.1:8266
for attempt in $(seq 30); do ray job list >/dev/null 2>&1 && break; sleep 1; done
RAY_AUTH_TOKEN=wrong ray job list >"$1/refusal.log" 2>&1 || true
ray job submit -- python rl/train.py 2>&1 | tee "$1/job.log"
"""

WAIT_FOR_NODES = """
import json, os, pathlib, time, ray
ray.init()
deadline = time.monotonic() + 240
while len(nodes := [node["NodeID"] for node in ray.nodes() if node["Alive"]]) < 2:
    assert time.monotonic() < deadline, "the worker did not join"
    time.sleep(1)
with pathlib.Path(__file__).with_name("nodes.jsonl").open("a") as record:
    print(json.dumps({"nodes": nodes}), file=record)
"""


def write_tools(folder):
    (folder / "bin").mkdir()
    (folder / "bin/python3.11").symlink_to(Path(sys.executable).resolve())
    ssh = f'exec {shutil.which("ssh")} -F none -p 2222 -o ControlPath=none "$@"'
    for name, text in {"ray": f"#!/usr/bin/env python{RAY}", "ssh": f"#!/bin/sh\n{ssh}\n"}.items():
        (folder / "bin" / name).write_text(text)
        (folder / "bin" / name).chmod(0o755)
    (folder / "group").write_text("ray:x:1000:\n")
    (folder / "wait_for_nodes.py").write_text(WAIT_FOR_NODES)
    subprocess.run(
        ["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / "key"], check=True
    )
    # All that the set-up script cannot borrow from this environment.
    download = ["pip", "download", "--quiet", "--dest", folder / "wheels", "hatchling", "editables"]
    subprocess.run([sys.executable, "-m", *download], check=True)


def new_home(folder, name):
    """Variables for a user who has nothing but the tools."""
    home = folder / name
    home.mkdir()
    return (
        PRIVATE
        | private_home(home)
        | {"PATH": f"{folder}/bin:/usr/bin:/bin", "RAY_TMPDIR": str(home), "TMPDIR": str(home)}
    )


def write_machine(folder, address):
    variables = new_home(folder, address) | {
        "ANALEPSIS_RECIPE": "smoke",
        "HF_HUB_OFFLINE": "1",
        "PYTHONPATH": sysconfig.get_path("purelib"),
        "PIP_NO_INDEX": "1",
        "PIP_FIND_LINKS": folder / "wheels",
    }
    home = folder / address
    (home / ".bashrc").write_text("".join(f"export {k}='{v}'\n" for k, v in variables.items()))
    (home / "passwd").write_text(f"ray:*:1000:1000::{home}:/bin/bash\n")
    (home / "sshd_config").write_text(
        f"ListenAddress {address}:2222\nHostKey {folder}/key\nAuthorizedKeysFile {folder}/key.pub\n"
        "StrictModes no\nPidFile none\nLogLevel ERROR\n"
    )


def test_ray_up_then_a_bare_job_leaves_a_model(request, offline):
    assert SSHD and shutil.which("rsync"), "This test needs sshd and rsync."
    root = request.config.rootpath
    # Short, as Ray's sockets lie under it.
    with tempfile.TemporaryDirectory(dir="/tmp", prefix="") as name:
        folder = Path(name)
        write_tools(folder)
        for address in (HEAD, WORKER):
            write_machine(folder, address)
        config = yaml.safe_load((root / "cluster/own_machines.yaml").read_text())
        config["provider"] |= {"head_ip": HEAD, "worker_ips": [WORKER]}
        config["auth"] = {"ssh_user": "ray", "ssh_private_key": str(folder / "key")}
        (folder / "cluster.yaml").write_text(json.dumps(config))

        laptop = new_home(folder, "laptop")
        laptop["PATH"] = f"{folder}/bin:{Path(sys.executable).parent}:{os.environ['PATH']}"
        contained = [*offline, "unshare", "--pid", "--mount-proc", "--kill-child"]
        subprocess.run(
            [*contained, "bash", "-c", SESSION, "session", folder, root, SSHD],
            env=laptop,
            stdin=subprocess.DEVNULL,
            timeout=1200,
            check=True,
        )

        first, second = (set(line["nodes"]) for line in read_lines(folder / "nodes.jsonl"))
        assert len(second) == 2 and not first & second
        assert "AuthenticationError" in (folder / "refusal.log").read_text()
        for address in (HEAD, WORKER):
            assert (folder / address / "analepsis/.venv/bin/analepsis").exists()
            assert (folder / address / ".bashrc").read_text().count("analepsis/.venv/bin") == 1

        # The job and its cluster are gone.
        job = (folder / "job.log").read_text()
        [run] = (folder / HEAD).glob("analepsis/runs/*")
        assert "succeeded" in job and str(run / "model") in job
        assert "loss/policy" in read_lines(run / "metrics.jsonl")[-1]
        story = analepsis.load(run / "model").write("Ann ran.", order=["after", "before"], seed=1)
        assert story.order == ["after", "before"] and len(story.sentences) == 3


RESTART = """
set -eu
ray get-auth-token --generate >/dev/null
bash cluster/start.sh ray start --head --node-ip-address 127.0.0.1 --num-cpus 1
job='trap "sleep 3; touch saved; exit" TERM; touch begun; while true; do sleep 1; done'
RAY_API_SERVER_ADDRESS=http://127.0.0.1:8265 ray job submit --no-wait -- bash -c "$job"
until [ -e begun ]; do sleep 1; done
bash cluster/start.sh true
"""


def test_a_restart_lets_a_running_job_save_first(request, offline):
    with tempfile.TemporaryDirectory(dir="/tmp", prefix="") as name:
        (folder := Path(name) / "cluster").mkdir()
        shutil.copy(request.config.rootpath / "cluster/start.sh", folder)
        variables = new_home(Path(name), "home")
        variables["PATH"] = f"{Path(sys.executable).parent}:{variables['PATH']}"
        contained = [*offline, "unshare", "--pid", "--mount-proc", "--kill-child"]
        command = [*contained, "bash", "-c", RESTART]
        subprocess.run(command, cwd=name, env=variables, timeout=200, check=True)
        assert Path(name, "saved").exists()
