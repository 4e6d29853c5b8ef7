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
from stories.story import ORDERS, Story

Row = dict[str, Any]

app = typer.Typer(help=__doc__, add_completion=False)


@app.command()
def events(file: Path, srl_archive: str | None = None) -> None:
    """Verb accuracy, and how many of PropBank's ARG0 and ARG1 spans an event has in any role."""
    rows = read([file])
    annotator = Annotator("allennlp" if srl_archive else "spacy", srl_archive=srl_archive)
    annotator.check()
    start = time.perf_counter()
    stories = annotator([Story(sentences=[row["sentence"]]) for row in rows])
    seconds = time.perf_counter() - start
    verbs = right = found = wanted = 0
    for row, story in zip(rows, stories, strict=True):
        [event] = story.events or []
        same_verb = row["verb"].lower() in event.verb.split()
        verbs += same_verb
        guesses = {letters(event.arg0), letters(event.arg1)} - {""}
        golds = {letters(row["arg0"]), letters(row["arg1"])} - {""}
        found, wanted = found + len(guesses), wanted + len(golds)
        right += same_verb * len(guesses & golds)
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


def letters(text: str) -> str:
    return re.sub(r"[\W_]", "", text.lower())


def read(files: Iterable[Path]) -> list[Row]:
    return [json.loads(line) for file in files for line in file.read_text("utf-8").splitlines()]


def show(**results: object) -> None:
    print(json.dumps(results, indent=2))


if __name__ == "__main__":
    app()
