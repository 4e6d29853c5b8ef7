"""What the project does with the stored fixtures, seen only through its public surfaces.

`record.py` calls these functions on the release's code and stores their results. The tests call
them on the present code and compare.
"""

import io
import json
import shutil
from contextlib import redirect_stdout
from pathlib import Path

import analepsis
from analepsis.cli import app

HERE = Path(__file__).parent
STORED, RECIPE = HERE / "stored", HERE / "recipe.yaml"
PLACEHOLDER = "/STORED"
"""Stands for the fixtures' own folder in the files that name a path."""

TRAININGS = {
    "from_pretrained": [
        "train",
        "init={stored}/models/pretrained",
        "model={stored}/backbones/bart",
        "steps=2",
    ],
    "from_trained": ["train", "init={stored}/models/bpot", "graph={stored}/models/graphplan"],
    "graphplan": ["graphplan", "writer.model={stored}/backbones/gpt2"],
}
WRITERS = ["models/bpot", "models/no-plan", "models/graphplan"]
OPENING, TITLE = "Ann lost the key.", "The key"


def command(*arguments):
    """Run a command in this process, and return what it printed."""
    with redirect_stdout(io.StringIO()) as printed:
        assert not app([str(argument) for argument in arguments], standalone_mode=False)
    return printed.getvalue()


def copy_fixtures(source, target, old=PLACEHOLDER, new=None):
    """Copy the fixtures, and make the paths in them point to the copy."""
    # Logs name the machine that wrote them, and the plots are large.
    shutil.copytree(source, target, ignore=shutil.ignore_patterns("*.log", "tensorboard", "*.png"))
    for file in (*target.rglob("*.json"), *target.rglob("*.yaml")):
        file.write_text(file.read_text("utf-8").replace(str(old), new or str(target)), "utf-8")
    return target


def settings(stored):
    return ["--recipe", RECIPE, "--data", stored / "data", f"model={stored}/backbones/bart"]


def greedy_story(model):
    greedy = ["--temperature", 0, "--story-temperature", 0, "--seed", 0, "--precision", "fp32"]
    text = TITLE if model.name == "graphplan" else OPENING
    answer = command("generate", model, text, *greedy, "--length", 3, "--device", "cpu", "--json")
    return json.loads(answer)["stories"][0]


def python_answers(stored):
    """Use every keyword that the loaded models take, since `**options` hides many of them."""
    bpot, graphplan, pretrained = (
        analepsis.load(stored / "models" / name, device="cpu", precision="fp32")
        for name in ("bpot", "graphplan", "pretrained")
    )
    greedy = {"temperature": 0, "seed": 0, "length": 3}
    wording = {"story_temperature": 0, "beams": 2, "banned_words": ["door"], "sentences": []}
    # Sampling among one token is greedy, so it does not depend on the random numbers.
    sampling = {"story_temperature": 1, "top_k": 1, "top_p": 0.9, "seed": 0}
    sketch = bpot.plan(OPENING, flashbacks=[2], graph=stored / "models/graphplan", length=3)
    pins = [None, analepsis.Event(arg0="Bo", verb="had sold", arg1="the hat")]
    plan = graphplan.plan(
        TITLE, phrases=["lose"], decay=0.5, start="coherent", walk=False, **greedy
    )
    [[pinned]] = bpot.write(
        [OPENING], events=pins, order=["after", "before"], n=1, **greedy, **wording
    )
    return {
        "guided order": sketch.order,
        "pinned story": pinned.model_dump(mode="json", include={"sentences", "events", "order"}),
        "story from its sketch": bpot.write(OPENING, pinned.sketch, **sampling).text,
        "phrases": plan.phrases,
        "story from its phrases": graphplan.write(TITLE, plan, seed=0, **wording).text,
        "sampled story": graphplan.write(TITLE, plan, **sampling).text,
        "next phrases": [each.phrase for each in graphplan.next(TITLE, ["lose"]).choices],
        "pretrained order": pretrained.order(pinned.events),
        "infilled event": str(
            pretrained.infill([*pinned.events[:2], None], pinned.order).events[2]
        ),
        "edges": sorted(map(list, graphplan.graph(0).edges)),
    }
