"""The batch script on two nodes, which are two loopback addresses, with stand-ins for Slurm."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from cluster.connection import PRIVATE, private_home
from rl.trainer.logger import read_lines
from tests.e2e.test_ray_up import RAY

pytestmark = pytest.mark.slow

SRUN = """#!/bin/bash
while [[ $1 == --* ]]; do [[ $1 == --nodelist=* ]] && node=${1#*=}; shift; done
[[ $* == *--head* ]] && exec "$@" || exec "$@" --node-ip-address="$node"
"""
# Slurm's signal comes before the time limit. What is left then is counted in this namespace.
SESSION = """
bash cluster/slurm.sh --recipe smoke --out "$1/run" steps=5000 warmup=1 learners=2 actors=1 &
until [ -s "$1/run/metrics.jsonl" ]; do kill -0 $! || exit 1; sleep 1; done
kill -TERM $!
wait $!
sleep 5
ps -e -o stat=,comm= >"$1/left"
"""


def test_a_job_trains_on_two_nodes_saves_at_its_time_limit_and_ends_its_ray(
    request, offline, tmp_path
):
    tools = {"srun": SRUN, "scontrol": "#!/bin/sh\necho 127.0.0.1; echo 127.0.0.2"}
    tools |= {"ray": f"#!{sys.executable}{RAY}"}
    for name, text in tools.items():
        (tmp_path / name).write_text(text)
        (tmp_path / name).chmod(0o755)
    slurm = {"SLURM_JOB_ID": "7", "SLURM_JOB_NODELIST": "n[1-2]", "SLURM_CPUS_PER_TASK": "1"}
    slurm["PATH"] = f"{tmp_path}:{Path(sys.executable).parent}:{os.environ['PATH']}"
    with tempfile.TemporaryDirectory(dir="/tmp") as home:
        contained = [*offline, "unshare", "--pid", "--mount-proc", "--kill-child"]
        job = subprocess.run(
            [*contained, "bash", "-c", SESSION, "job", tmp_path],
            cwd=request.config.rootpath,
            env=os.environ | PRIVATE | private_home(Path(home)) | slurm | {"RAY_TMPDIR": home},
            capture_output=True,
            text=True,
            timeout=900,
        )
    assert job.returncode == 0, job.stdout[-2000:] + job.stderr[-3000:]
    last = read_lines(tmp_path / "run" / "metrics.jsonl")[-1]["step"]
    assert "Learners: 2" in job.stderr and f"goes on after step {last}." in job.stderr
    left = [line for line in (tmp_path / "left").read_text().splitlines() if line[0] != "Z"]
    assert [line.split()[1] for line in left] in (["bash", "ps"], ["ps"])


ON_A_NETWORK = """
import fcntl, os, socket, struct, sys
address = struct.pack("16sH2x4s16x", b"lo:1", socket.AF_INET, socket.inet_aton("10.1.1.1"))
fcntl.ioctl(socket.socket(), 0x8916, address)
os.execv(sys.executable, [sys.executable, "-m", "cluster.route", *sys.argv[1:]])
"""


def test_a_node_advertises_the_address_that_leads_to_the_others(request, offline, tmp_path):
    (ray := tmp_path / "ray").write_text('#!/bin/sh\necho "$GLOO_SOCKET_IFNAME" "$@"')
    ray.chmod(0o755)
    command = [*offline, sys.executable, "-c", ON_A_NETWORK, "10.1.1.2", ray, "start", "--head"]
    unset = {name: value for name, value in os.environ.items() if name != "GLOO_SOCKET_IFNAME"}
    said = subprocess.check_output(command, cwd=request.config.rootpath, env=unset, text=True)
    assert said == "lo:1 start --node-ip-address=10.1.1.1 --head\n"
