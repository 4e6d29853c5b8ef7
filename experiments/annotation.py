"""Measure the annotators against labelled data. Each command prints one JSON object.

    python experiments/annotation.py events root_events.jsonl
    python experiments/annotation.py order labelled.jsonl
    python experiments/annotation.py cross-validate labelled.jsonl

Event rows have `sentence`, `verb` (one word), `arg0` and `arg1`. Order rows have `sentences` and
`order`; to cross-validate, also a `group` that stories with the same opening share.
"""

import json
import re
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import typer

from stories.annotation import Annotator
from stories.story import ORDERS, Event, Story

Row = dict[str, Any]

app = typer.Typer(help=__doc__, add_completion=False)


@app.command()
def events(file: Path, srl_archive: str | None = None) -> None:
    """Verb accuracy, and exact-span F1 of ARG0 and ARG1. A wrong verb scores nothing."""
    rows = read([file])
    annotator = Annotator("allennlp" if srl_archive else "spacy", srl_archive=srl_archive)
    annotator.check()
    start = time.perf_counter()
    stories = annotator([Story(sentences=[row["sentence"]]) for row in rows])
    seconds = time.perf_counter() - start
    verbs = right = found = wanted = 0
    for row, story in zip(rows, stories, strict=True):
        [event] = story.events or []
        same_verb = head_word(event) == row["verb"].lower()
        verbs += same_verb
        for role in ("arg0", "arg1"):
            guess, gold = letters(getattr(event, role)), letters(row[role])
            found += bool(guess)
            wanted += bool(gold)
            right += same_verb and bool(gold) and guess == gold
    show(
        sentences=len(rows),
        verb_accuracy=round(verbs / len(rows), 3),
        arguments=scores(right, found, wanted),
        sentences_per_second=round(len(rows) / seconds),
    )


@app.command()
def order(files: list[Path], model: Path | None = None) -> None:
    """F1 of each order label and their mean, by the rules or by a trained model."""
    show(**order_scores(labelled(Annotator(order=model), read(files))))


@app.command()
def cross_validate(file: Path, folds: int = 2, epochs: int = 3, encoder: str | None = None) -> None:
    """The same for the trained labeller, with every group held out in turn."""
    from stories.annotation import order_model

    rows = read([file])
    groups = sorted({row["group"] for row in rows})
    pairs = []
    for fold in range(folds):
        held_out = set(groups[fold::folds])
        training = [
            Story(sentences=row["sentences"], order=row["order"])
            for row in rows
            if row["group"] not in held_out
        ]
        with tempfile.TemporaryDirectory() as scratch:
            model = Path(scratch) / "model"
            order_model.train(training, model, encoder or order_model.ENCODER, epochs=epochs)
            testing = [row for row in rows if row["group"] in held_out]
            pairs += labelled(Annotator(order=model), testing)
    show(folds=folds, epochs=epochs, **order_scores(pairs))


def labelled(annotator: Annotator, rows: list[Row]) -> list[tuple[str, str]]:
    """The annotator's label and the gold one, for each pair of sentences."""
    stories = annotator([Story(sentences=row["sentences"]) for row in rows])
    return [
        pair
        for story, row in zip(stories, rows, strict=True)
        for pair in zip(story.order or [], row["order"], strict=True)
    ]


def order_scores(pairs: list[tuple[str, str]]) -> Row:
    guesses, golds = zip(*pairs, strict=True)
    by_label = {
        label: scores(pairs.count((label, label)), guesses.count(label), golds.count(label))
        for label in ORDERS
    }
    macro_f1 = sum(score["f1"] for score in by_label.values()) / len(ORDERS)
    return {"pairs": len(pairs), "macro_f1": round(macro_f1, 3), **by_label}


def scores(right: int, found: int, wanted: int) -> dict[str, float]:
    return {
        "precision": round(right / max(found, 1), 3),
        "recall": round(right / max(wanted, 1), 3),
        "f1": round(2 * right / max(found + wanted, 1), 3),
    }


def head_word(event: Event) -> str:
    """The verb without its negation, perfect auxiliary and particle."""
    words = [word for word in event.verb.split() if word not in ("not", "never")]
    for auxiliaries in (("had", "has", "have", "having"), ("been",)):
        if len(words) > 1 and words[0] in auxiliaries:
            del words[0]
    return words[0] if words else ""


def letters(text: str) -> str:
    return re.sub(r"[\W_]", "", text.lower())


def read(files: Iterable[Path]) -> list[Row]:
    return [json.loads(line) for file in files for line in file.read_text("utf-8").splitlines()]


def show(**results: object) -> None:
    print(json.dumps(results, indent=2))


if __name__ == "__main__":
    app()
