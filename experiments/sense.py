"""`python -m experiments.sense WORK` fits the probe of the `sense` reward.

It learns from the sentences of `experiments/labelled.py`. The stories of the sample count as sound,
but for the filler and the strangers' sentences that are put into some. WORK keeps the features for
the next fit.
"""

import random
import sys
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

import torch
from safetensors.torch import load_file, save_file
from scipy.stats import mannwhitneyu, spearmanr
from torch import Tensor

from basics.seeds import derive
from experiments.labelled import LABELS, Labelled, labelled
from planners.critic.sense import PROBE, load_sense, wording
from stories import sample
from stories.readers import Found, read
from stories.sentences import split
from stories.story import Story

REAL, PADDED, FOLDS, PENALTY = 160, 96, 5, 16_000
WORDING_SCALE = 10
"""The few features of wording are held back less than the many of the states."""


def padded(story: Story, stranger: Story) -> Labelled:
    """Some passages keep only their first sentence, and then fill their place with other ones."""
    chance, told = random.Random(story.text), []
    fillers = (LABELS / "fillers.txt").read_text("utf-8").splitlines()
    for passage in map(split, story.passages.values()):
        if chance.random() < 0.4:
            told += [(sentence, False) for sentence in passage]
        else:
            others = stranger.sentences if chance.random() < 0.2 else fillers
            added = chance.sample(others, chance.randint(1, 4))
            told += [(passage[0], False), *((sentence, True) for sentence in added)]
    bad = [number for number, (_, is_added) in enumerate(told, start=1) if is_added]
    return Story(outline=story.outline, sentences=[s for s, _ in told]), {"bad": bad, "weak": []}


def soundness(story: Story, row: dict[str, Any]) -> list[float]:
    numbers = range(1, len(story.sentences) + 1)
    return [0.0 if n in row["bad"] else 0.5 if n in row["weak"] else 1.0 for n in numbers]


def features(stories: Sequence[Story], kept: Path) -> Tensor:
    if not kept.exists():
        save_file({"features": torch.cat(load_sense().features(stories)).half()}, kept)
    return load_file(kept)["features"].float()


def ridge(values: Tensor, labels: Tensor, named: int) -> dict[str, Tensor]:
    centre, scale = values.mean(0), 1 / values.std(0)
    scale[:named] *= WORDING_SCALE
    standard = ((values - centre) * scale).double()
    moments = standard.T @ standard + PENALTY * torch.eye(len(scale))
    weights = torch.linalg.solve(moments, standard.T @ labels.double()).float() * scale
    return {"weights": weights, "bias": labels.mean() - weights @ centre}


def sound_above_bad(found: Tensor, wanted: Tensor) -> str:
    """The chance that a sound sentence outscores a bad one."""
    sound, bad = found[wanted == 1], found[wanted == 0]
    return f"sound above bad {mannwhitneyu(sound, bad).statistic / len(sound) / len(bad):.1%}"


def main(work: Path) -> None:
    work.mkdir(parents=True, exist_ok=True)
    real = [f.story for f in read([sample.OUTLINES / "train.jsonl"]) if isinstance(f, Found)]
    sets = labelled("samples")
    sets["real"] = [(story, {"bad": [], "weak": []}) for story in real[:REAL]]
    sets["padded"] = list(map(padded, real[REAL : REAL + PADDED], reversed(real)))
    parts = [features([s for s, _ in own], work / f"{k}.safetensors") for k, own in sets.items()]
    rows = [row for own in sets.values() for row in own]
    values, labels = torch.cat(parts), torch.tensor([v for row in rows for v in soundness(*row)])
    folds = torch.tensor([derive(*s.outline) % FOLDS for s, _ in rows for _ in s.sentences])
    named, held_out = wording(real[0]).shape[1], torch.zeros(len(labels))
    for is_held in (folds == fold for fold in range(FOLDS)):
        probe = ridge(values[~is_held], labels[~is_held], named)
        held_out[is_held] = values[is_held] @ probe["weights"] + probe["bias"]
    sizes = list(map(len, parts))
    for name, found, wanted in zip(sets, held_out.split(sizes), labels.split(sizes), strict=True):
        told = f"{name}: {len(found):,} sentences, mean {found.mean():.2f} for {wanted.mean():.2f}"
        print(told if wanted.all() else f"{told}; {sound_above_bad(found, wanted)}")
    save_file(ridge(values, labels, named), PROBE)
    for name, own in labelled("checks").items():
        scores = load_sense().scores([story for story, _ in own])
        found = torch.tensor([value for story in scores for value in story])
        wanted = torch.tensor([value for row in own for value in soundness(*row)])
        whole = spearmanr(list(map(fmean, scores)), [row["sense"] for _, row in own]).statistic
        print(f"{name}: {sound_above_bad(found, wanted)}; rank correlation of stories {whole:.2f}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
