"""Make `stored/` and `expected/` with the release's own code: python -m tests.release.record

They stand for what users already have, so never make them again to get a test to pass. When a new
format is released, add fixtures for it beside these.
"""

import itertools
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

HERE = Path(__file__).resolve().parent
RELEASE, FORMAT_1_RELEASE = "8379b85", "bea4ca9"
MIDDLES = {
    "after": [("had sold", "sell"), ("had hidden", "hide")],
    "before": [("wanted", "want"), ("sought", "seek")],
}


def check_out(commit, folder):
    folder.mkdir()
    archive = subprocess.check_output(["git", "archive", commit], cwd=HERE.parents[1])
    subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
    return folder


def stories():
    """Annotated stories with so few words that a network of 5,000 weights can learn them."""
    choices = itertools.product(("Ann", "Bo"), ("key", "hat", "door"), MIDDLES, (0, 1))
    for who, thing, order, choice in choices:
        verbs, phrases = zip(
            ("lost", "lose"), MIDDLES[order][choice], ("found", "find"), strict=True
        )
        yield {
            "title": f"The {thing}",
            "sentences": [f"{who} {verb} the {thing}." for verb in verbs],
            "events": [{"arg0": who, "verb": verb, "arg1": f"the {thing}"} for verb in verbs],
            "order": [order, "before"],
            "phrases": phrases,
        }


def make_backbones(folder):
    splitter = pre_tokenizers.ByteLevel(add_prefix_space=False)
    text = " ".join(sentence for story in stories() for sentence in ("", *story["sentences"]))
    words = [word for word, _ in splitter.pre_tokenize_str(text)]
    special = {"bos_token": "<s>", "pad_token": "<pad>", "eos_token": "</s>", "unk_token": "<unk>"}
    pieces = dict.fromkeys([*special.values(), *"Ġ.,;:Tabcdefghijklmnopqrstuvwxyz", *words])
    numbers = {piece: number for number, piece in enumerate(pieces)}
    backend = Tokenizer(models.BPE(numbers, merges=[], unk_token="<unk>", ignore_merges=True))
    backend.pre_tokenizer, backend.decoder = splitter, decoders.ByteLevel()
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=backend, **special)

    torch.manual_seed(0)
    shared = {"vocab_size": len(pieces), "bos_token_id": 0, "eos_token_id": 2}
    sizes = {"layers": 1, "attention_heads": 2, "ffn_dim": 8}
    halves = {f"{half}_{k}": v for half in ("encoder", "decoder") for k, v in sizes.items()}
    bart = transformers.BartConfig(
        d_model=8, max_position_embeddings=128, init_std=0.3, **halves, **shared
    )
    gpt2 = transformers.GPT2Config(
        n_embd=8, n_layer=1, n_head=2, n_positions=256, initializer_range=0.3, **shared
    )
    transformers.BartForConditionalGeneration(bart).save_pretrained(folder / "bart")
    transformers.GPT2LMHeadModel(gpt2).save_pretrained(folder / "gpt2")
    for name in ("bart", "gpt2"):
        tokenizer.save_pretrained(folder / name)


def interrupt(code, arguments, when, how):
    """Run a command with the code in that folder, and send it a signal once `when` is true."""
    command = [sys.executable, "-m", "analepsis", *map(str, arguments)]
    process = subprocess.Popen(command, cwd=code, env=os.environ | {"PYTHONPATH": str(code)})
    while not when():
        assert process.poll() is None
        time.sleep(0.002)
    process.send_signal(how)
    process.wait()


def make_stored(stored, work, release):
    from tests.release.behaviour import command, settings

    raw = work / "stories.jsonl"
    raw.write_text("".join(json.dumps(story) + "\n" for story in stories()))
    make_backbones(stored / "backbones")
    command("prepare", raw, "--out", stored / "data", "--split", "70:15:15")

    # These train until they are sure of their words, so that no CPU's rounding changes one.
    long = ["objective=supervised", "eta=0", "generated_share=0", "steps=400", "batch_size=8"]
    long += ["learning_rate=0.02", "checkpoint_every=400", "validate_every=400"]
    for name, (verb, *own) in {
        "bpot": ["train"],
        "no-plan": ["train", "plan=none"],
        "pretrained": ["pretrain"],
        "graphplan": ["graphplan", f"writer.model={stored}/backbones/gpt2"],
    }.items():
        command(verb, "--out", work / name, *settings(stored), *long, *own)
        shutil.copytree(work / name / "model", stored / "models" / name)

    for number, code in {1: check_out(FORMAT_1_RELEASE, work / "older"), 2: release}.items():
        run = stored / f"run-format-{number}"
        arguments = ["train", "--out", run, *settings(stored), "steps=7", "validate_every=4"]
        interrupt(code, arguments, (run / "checkpoints/step-000004").exists, signal.SIGKILL)
        assert not (run / "checkpoints/step-000007").exists()

    def second_trial_has_a_result():
        file = stored / "sweep/sweep.json"
        tried = json.loads(file.read_text())["tried"] if file.exists() else []
        return len(tried) > 1 and tried[1]["results"]

    arguments = ["tune", "--out", stored / "sweep", *settings(stored), "trials=3", "at_once=1"]
    interrupt(release, arguments, second_trial_has_a_result, signal.SIGINT)


def record(stored):
    from tests.release import behaviour

    return {
        "stories": {name: behaviour.greedy_story(stored / name) for name in behaviour.WRITERS},
        "python_answers": behaviour.python_answers(stored),
    }


def main(work):
    release = check_out(RELEASE, work / "release")
    # From here on, this process and its children import the release and not the present code.
    sys.path.insert(0, str(release))
    os.chdir(release)
    os.environ["PYTHONPATH"] = str(release)
    from tests.release.behaviour import PLACEHOLDER, STORED, copy_fixtures

    make_stored(work / "made", work, release)
    copy_fixtures(work / "made", STORED, work / "made", PLACEHOLDER)
    (HERE / "expected").mkdir()
    for name, found in record(copy_fixtures(STORED, work / "copy")).items():
        (HERE / "expected" / f"{name}.json").write_text(json.dumps(found, indent=1) + "\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder).resolve())
