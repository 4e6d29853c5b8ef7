"""The other ways in: a Ray job, a wheel and a git URL."""

import json
import os
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

import pytest

from cluster.connection import PRIVATE, private_home
from rl.trainer.logger import read_lines

pytestmark = pytest.mark.slow

BIN = Path(sys.executable).parent

# The head is ended by its process id: stopping Ray by name would end other people's Rays too.
JOB = """
ray start --head --block --node-ip-address 127.0.0.1 --temp-dir "$HOME/ray" >"$HOME/head.log" 2>&1 &
trap "kill $!; wait $!" EXIT
for attempt in $(seq 60); do ray job list >/dev/null 2>&1 && break; sleep 2; done
ray job submit --working-dir . -- python rl/train.py --recipe smoke
"""


def test_a_submitted_job_trains_and_keeps_its_run_outside_the_job(request, offline):
    with tempfile.TemporaryDirectory(dir="/tmp") as home:
        environment = os.environ | PRIVATE | private_home(Path(home))
        environment |= {
            "PATH": f"{BIN}:{os.environ['PATH']}",
            "RAY_API_SERVER_ADDRESS": "http://127.0.0.1:8265",
            "RAY_AUTH_TOKEN": os.urandom(32).hex(),
        }
        job = subprocess.run(
            [*offline, "bash", "-c", JOB],
            cwd=request.config.rootpath,
            env=environment,
            capture_output=True,
            text=True,
            timeout=900,
        )
        assert "succeeded" in job.stdout, job.stdout + job.stderr
        [run] = Path(home).glob("analepsis/runs/*")
        assert "loss/policy" in read_lines(run / "metrics.jsonl")[-1]
        assert "Connected to Ray cluster" in (run / "train.log").read_text()


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_has_its_models_and_trains_another(request, offline, tmp_path, source):
    def run(*command):
        return subprocess.check_output(command, cwd=tmp_path, text=True, timeout=900)

    root = request.config.rootpath
    package = f"git+file://{root}"
    if source == "wheel":
        run(sys.executable, "-m", "build", "--wheel", "--outdir", tmp_path, root)
        [package] = tmp_path.glob("*.whl")
    run(sys.executable, "-m", "venv", "venv")
    run("venv/bin/pip", "install", "--no-deps", package)
    # Borrow this environment's dependencies. Its link to the checkout does not come along.
    [site] = tmp_path.glob("venv/lib/*/site-packages")
    (site / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    assert run("venv/bin/python", "-c", "import rl; print(rl.__file__)").startswith(str(site))

    def story(*arguments):
        printed = run("venv/bin/analepsis", "generate", *arguments, "--seed", "0", "--json")
        return json.loads(printed)["stories"][0]

    assert {each.name for each in (site / "planners/models/bundled").iterdir()} == {
        *("starter", "starter-sft", "starter-prose", "starter-prose-sft", "starter-graph")
    }
    models = ["starter", "starter-sft"]
    if source == "git":
        models.append(run(*offline, "venv/bin/analepsis", "train", "--recipe", "smoke").strip())
    for model in models:
        order = story(model, "Ann ran.", "--flashback", "2")["order"]
        assert order == ["after", "before", "before", "before"]
    short = "--length", "3", "--words", "60", "--tries", "1"
    for model in ("starter-prose", "starter-prose-sft"):
        told = story(model, "Grilled cheese", "--planner", "starter-graph", *short)
        assert len(told["outline"]) == 3 and len(told["text"].split()) > 30
