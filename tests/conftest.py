import os
import subprocess
import sys
from dataclasses import dataclass

import pytest
import torch

from analepsis import cli
from planners.critic.features import features
from planners.critic.reader import Reader
from planners.critic.weights import CriticWeights
from planners.models.backbones import load_backbone, save_backbone
from planners.models.manifest import Manifest
from planners.writer import Writer
from rl.api import graphplan, train
from stories import sample
from stories.metrics.intervals import Figure
from stories.story import Story

pytest_plugins = ["tests.browser", "tests.chat_model", "tests.endpoint", "tests.hub", "tests.s3"]

COSTLY = {"server", "toy", "pretrained", "bart", "t5"}
"""Fixtures that start Ray, train a model until it has learned, or load a real one."""

if "PYTEST_XDIST_WORKER" in os.environ:  # Two workers with two threads each would stall each other.
    os.environ["OMP_NUM_THREADS"] = "1"
    torch.set_num_threads(1)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A test that needs a costly fixture is slow. The tests of one file share a worker."""
    for item in items:
        item.add_marker(pytest.mark.xdist_group(item.path.stem))
        backbone = getattr(item, "callspec", None) and item.callspec.params.get("backbone")
        if COSTLY.intersection([*item.fixturenames, backbone]):
            item.add_marker(pytest.mark.slow)


@pytest.fixture(scope="session", autouse=True)
def tiny_critic(tmp_path_factory):
    """The default critic in tests, and in what they start. It is quick, and dislikes repeats."""
    folder = tmp_path_factory.mktemp("critic")
    torch.manual_seed(0)
    save_backbone(*load_backbone("tiny-causal"), folder / "reader")
    story, reader = Story(sentences=["Go."]), Reader(str(folder / "reader"), torch.device("cpu"))
    names, values = features(story.sentences, reader.read([story])[0])
    CriticWeights(
        reader=str(folder / "reader"),
        bias=0,
        features=dict.fromkeys(names, 0) | {"repeated_words": -3, "likelihood": 0.1},
        probe=[0] * (values.shape[1] - len(names)),
        real=Figure(0.5, 0.4, 0.6, 20),
    ).write(folder / "critic.json")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ANALEPSIS_CRITIC", str(folder / "critic.json"))
        yield folder / "critic.json"


@pytest.fixture(scope="session")
def stories():
    return sample.stories()


@pytest.fixture(scope="session")
def new_model():
    def build(backbone="tiny", input="opening"):
        torch.manual_seed(0)
        return Writer.from_backbone(backbone, Manifest(kind="bpot", input=input, length=5))

    return build


@pytest.fixture(scope="session")
def tiny(new_model):
    """Shared: tests that change weights build their own."""
    return new_model()


@pytest.fixture(scope="session")
def tiny_causal(new_model):
    return new_model("tiny-causal")


@pytest.fixture(scope="session")
def bart(new_model):
    return new_model("facebook/bart-base")


@pytest.fixture(scope="session")
def t5(new_model):
    return new_model("google-t5/t5-small")


@pytest.fixture(scope="session")
def quick():
    """Settings for a run of a second or two."""
    return {"recipe": "smoke", "ray": False, "steps": 4, "batch_size": 2, "valid_size": 2}


@pytest.fixture(scope="session")
def trained_run(tmp_path_factory, quick):
    return train(out=tmp_path_factory.mktemp("trained") / "run", **quick)


@pytest.fixture(scope="session")
def graph_run(tmp_path_factory, quick):
    return graphplan(out=tmp_path_factory.mktemp("graph") / "graph", **quick)


@dataclass
class Result:
    status: int
    out: str
    err: str

    def refused(self, *words):
        """Whether this was a user's mistake, told in one line that holds all the words."""
        errors = [line for line in self.err.splitlines() if line.startswith("Error: ")]
        told = len(errors) == 1 and all(word in errors[0] for word in words)
        return self.status == 2 and told and "Traceback" not in self.err and not self.out


@pytest.fixture
def analepsis(monkeypatch, capsys):
    """Run a command in this process."""

    def run(*arguments):
        capsys.readouterr()
        monkeypatch.setattr(sys, "argv", ["analepsis", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            cli.main()
        return Result(stop.value.code, *capsys.readouterr())

    return run


@pytest.fixture(scope="session")
def offline():
    """A command prefix that leaves only the loopback interface, so a fault cannot reach out."""
    bring_up = (
        "import fcntl, os, socket, struct, sys;"
        "fcntl.ioctl(socket.socket(), 0x8914, struct.pack('16sH22x', b'lo', 0x49));"
        "os.execvp(sys.argv[1], sys.argv[1:])"
    )
    prefix = ["unshare", "--net", "--map-root-user", sys.executable, "-c", bring_up]
    try:
        subprocess.run([*prefix, "true"], check=True, capture_output=True)
    except (OSError, subprocess.CalledProcessError):
        pytest.skip("needs network namespaces")
    return prefix
