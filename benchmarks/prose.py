"""Prose in one pass against Ollama, and the wait for a first word against `transformers`."""

import json
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from itertools import islice
from pathlib import Path
from statistics import median

import httpx2
import torch
from transformers.utils import cached_file

from basics.errors import UserError
from benchmarks.materials import Materials, briefs
from benchmarks.measuring import Result, result
from benchmarks.ollama import serving
from planners.formats.briefs import Brief, for_story
from planners.loading import load
from stories.prompt import Prompt

MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
MAX_TOKENS, TEMPERATURE, TOP_P, MANY = 256, 0.7, 0.9, 16
BARE = """
import json, sys, transformers
tokenizer = transformers.AutoTokenizer.from_pretrained(sys.argv[1])
network = transformers.AutoModelForCausalLM.from_pretrained(sys.argv[1])
asked = tokenizer.apply_chat_template(
    json.loads(sys.argv[2]), add_generation_prompt=True, return_tensors="pt"
)
print(tokenizer.decode(network.generate(**asked, max_new_tokens=1)[0, -1]), flush=True)
"""


def prose(materials: Materials) -> Result:
    """Every round has new outlines, so no side gains from a cache. Our time includes `align`."""
    model, unused = load(MODEL), briefs(words=200)
    tokenizer = model.model.format.vocabulary.tokenizer
    how = {"max_tokens": MAX_TOKENS, "story_temperature": TEMPERATURE, "top_p": TOP_P}

    def ours(wanted: list[Brief]) -> int:
        rows = [Prompt(text=b.text, outline=b.outline, words=b.words) for b in wanted]
        stories = model.write(rows, input_kind="title", one_pass=True, seed=0, **how)
        return sum(len(tokenizer.encode(story.text)) for story in stories)

    def one_of_theirs(client: httpx2.Client, brief: Brief) -> int:
        text = tokenizer.apply_chat_template(
            for_story(brief), tokenize=False, add_generation_prompt=True
        )
        options = {"num_predict": MAX_TOKENS, "temperature": TEMPERATURE, "top_p": TOP_P}
        options |= {"num_thread": torch.get_num_threads(), "seed": 0}
        asked = {"model": "peer", "prompt": text, "raw": True, "stream": False, "options": options}
        return client.post("/api/generate", json=asked).raise_for_status().json()["eval_count"]

    found = {}
    with _ollama() as client, ThreadPoolExecutor(MANY) as pool:
        sides = ours, lambda wanted: sum(pool.map(partial(one_of_theirs, client), wanted))
        for count, runs in ((1, 1 + materials.runs), (MANY, materials.runs)):
            rates: list[list[float]] = [[], []]
            for wanted in (list(islice(unused, count)) for _ in range(runs)):
                for side, own in zip(sides, rates, strict=True):
                    started = time.perf_counter()
                    own.append(side(wanted) / (time.perf_counter() - started))
            medians = (median(own[-materials.runs :]) for own in rates)
            found[f"{count} at once"] = result("tokens/s", *medians)
    return found


def startup(materials: Materials) -> Result:
    """From the command to the first byte of its story."""
    brief = next(briefs(words=200))
    with tempfile.NamedTemporaryFile("w", suffix=".txt") as outline:
        print(*brief.outline, sep="\n", file=outline, flush=True)
        ours = ["-m", "analepsis", "generate", MODEL, "--outline", outline.name, "--one-pass"]
        theirs = ["-c", BARE, MODEL, json.dumps(for_story(brief))]
        rounds = [[_first_byte(ours), _first_byte(theirs)] for _ in range(1 + materials.runs)]
    return result("seconds", *map(median, zip(*rounds[1:], strict=True)))


def _first_byte(arguments: list[str]) -> float:
    started, pipes = time.perf_counter(), {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([sys.executable, *arguments], **pipes) as process:
        if not process.stdout.read(1):
            raise UserError(f"python {arguments[0]} {arguments[1][:20]} printed nothing.")
        seconds = time.perf_counter() - started
        process.kill()
    return seconds


@contextmanager
def _ollama() -> Iterator[httpx2.Client]:
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(Path(cached_file(MODEL, "config.json")).parent, Path(folder, "weights"))
        Path(folder, "Modelfile").write_text("FROM ./weights\n")
        settings = {"OLLAMA_NUM_PARALLEL": str(MANY), "OLLAMA_CONTEXT_LENGTH": "512"}
        with serving(Path(folder), "peer", settings, "--quantize", "q8_0") as client:
            yield client
