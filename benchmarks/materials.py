"""The stories and models that benchmarks run on. What has to be made is made once, and cached."""

import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import cycle, islice
from pathlib import Path

import torch

from basics.devices import has_bf16
from basics.errors import UserError
from basics.files import cache_folder, whole_folder, write_text
from basics.terminal import say, warn
from benchmarks.backbone import random_bart_base
from benchmarks.measuring import seconds
from planners.formats.briefs import Brief
from planners.models.backbones import BART, find_device, load_backbone
from planners.models.manifest import Manifest, find_model
from planners.writer import Writer
from rl.api import graphplan, train
from stories import sample
from stories.annotation import Annotator
from stories.corpus import Corpus, fingerprint, is_prepared
from stories.readers import Found, read
from stories.story import Story

STORIES = 400
BRIEF_TRAINING = {"model": BART, "steps": 32, "generated_share": 0, "dropout": False}
"""Untrained, BART-base copies its input at any length, which would flatter drafting."""
BRIEF_PLANNER = {"planner": {"epochs": 1, "lda_iterations": 20}, "writer": {"steps": 0}}


@dataclass(frozen=True)
class Materials:
    data: Path | None = None
    given_model: Path | None = None
    given_planner: Path | None = None
    is_random: bool = False
    runs: int = 3

    @cached_property
    def device(self) -> torch.device:
        return find_device()

    @cached_property
    def stories(self) -> list[Story]:
        """A prepared corpus's test stories, which a given model has not seen, or a file's first."""
        if self.data is None:
            return sample.stories()
        if is_prepared(self.data):
            return (Corpus(self.data).test or Corpus(self.data).train)[:STORIES]
        found = (each.story for each in read([self.data]) if isinstance(each, Found))
        return Annotator()(list(islice(found, STORIES)))

    @cached_property
    def model_folder(self) -> Path:
        if self.given_model:
            return find_model(self.given_model)
        if self.is_random or not _has_bart():
            return _random_model()
        # The benchmarks' inputs come from the first half.
        unused = self.stories[len(self.stories) // 2 :]
        data = write_corpus(self._folder / "stories", unused)
        settings = BRIEF_TRAINING | {"data": data, "ray": False, "valid_size": 1}
        return _made(self._folder / "bpot", lambda out: train(out=out, **settings))

    @cached_property
    def planner_folder(self) -> Path:
        if self.given_planner:
            return find_model(self.given_planner)
        return _made(
            self._folder / "graphplan", lambda out: graphplan(self.data, out, **BRIEF_PLANNER)
        )

    @property
    def titled(self) -> list[Story]:
        own = self.planner_folder.with_name("data")
        folder = self.data if self.data and is_prepared(self.data) else own
        return Corpus(folder).test if is_prepared(folder) else self.stories

    @cached_property
    def dtype(self) -> torch.dtype:
        """That of the learner's matrix products."""
        return torch.bfloat16 if has_bf16(self.device) else torch.float32

    @cached_property
    def peak_flops(self) -> float:
        """The best of several large square products."""
        size = 8192 if self.device.type == "cuda" else 2048
        square = torch.randn(size, size, device=self.device, dtype=self.dtype)
        return 2 * size**3 / min(seconds(lambda: square @ square) for _ in range(8))

    def model(self) -> Writer:
        model = Writer.load(self.model_folder, Manifest.read(self.model_folder, kind="bpot"))
        return model.to(self.device)

    @cached_property
    def _folder(self) -> Path:
        folder = (
            cache_folder()
            / "benchmarks"
            / fingerprint([self.data] if self.data else sample.files())
        )
        folder.mkdir(parents=True, exist_ok=True)
        return folder


def briefs(words: int) -> Iterator[Brief]:
    """Titles and outlines of the prose sample. As prompts, they have about 120 tokens each."""
    stories = cycle(each.story for each in read([sample.PROSE]) if isinstance(each, Found))
    return (Brief(story.title or "", True, (story.outline or [])[:4], words) for story in stories)


def write_corpus(folder: Path, stories: list[Story]) -> Path:
    """Split already, or stories from a test split would all be put there again."""
    folder.mkdir(exist_ok=True)
    for part, own in {"train": stories[1:], "valid": stories[:1]}.items():
        write_text(folder / f"{part}.jsonl", "".join(s.model_dump_json() + "\n" for s in own))
    return folder


def _has_bart() -> bool:
    try:
        load_backbone(BART)
    except UserError:
        warn(f"{BART} cannot be had, so random weights of its shape are used.")
        return False
    return True


def _random_model() -> Path:
    if not (folder := cache_folder() / "benchmarks" / "random").exists():
        with whole_folder(folder) as new:
            backbone = random_bart_base(new / "backbone")
            Writer.from_backbone(backbone, Manifest(kind="bpot", input="opening", length=5)).save(
                new
            )
            shutil.rmtree(backbone)
    return folder


def _made(run: Path, make: Callable[[Path], object]) -> Path:
    if not (run / "model").exists():
        say(f"Making {run}, once. It takes some minutes.")
        shutil.rmtree(run, ignore_errors=True)
        make(run)
        shutil.rmtree(run / "checkpoints", ignore_errors=True)
    return run / "model"
