"""Table 6: do a masked language model's event features help to choose a story's ending?"""

import random
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from basics.errors import UserError
from experiments.figures import Table, mean_figure, paired
from experiments.graphplan_paper import chains
from experiments.graphplan_paper.classifier import Classifier, Item
from experiments.graphplan_paper.masked_lm import Chains, MaskedLM
from experiments.graphplan_paper.questions import find_file, leaks, phrases_in, read_questions
from experiments.graphplan_paper.setting import Setting
from experiments.graphplan_paper.sizes import ClozeSize
from experiments.graphplan_paper.word_states import word_states

ROWS = {
    "DiffNet": None,
    "DiffNet+Origin": "corpus",
    "DiffNet+RandomWalk": "walks",
    "DiffNet+GraphPlan": "graphplan",
}
NOTES = {
    "test": "Story Cloze 2016 (v1.0). The answers of v1.5's test set are not public.",
    "metrics": "Accuracies are in per cent. A seed sets both the masked model and the classifier; "
    "the chains and the held-out questions are the same for all. events_alone takes the ending "
    "whose phrase the context makes likelier under the masked model, with ties as half. "
    "masked_lm_loss is on chains of the corpus's validation stories, and chose its checkpoint.",
    "intervals": "over_questions and paired average each test question over the seeds, and "
    "resample the questions. They leave out the spread between seeds.",
}


def run(setting: Setting, size: ClozeSize, folder: Path) -> Table:
    corpus, work = setting.corpus, setting.work
    valid, test = (read_questions(find_file(folder, part)) for part in ("val", "test"))
    random.Random(0).shuffle(valid)
    questions, kept = valid + test, len(valid) - round(size.held_out * len(valid))
    if not 0 < kept < len(valid):
        raise UserError(f"{len(valid)} validation questions are too few to hold some out.")
    parts = slice(kept), slice(kept, len(valid)), slice(len(valid), None)

    phrases = work.once("phrases", lambda: phrases_in(questions))
    sources = {"corpus": chains.from_corpus(corpus.train)}
    for source, walk in {"walks": True, "graphplan": False}.items():
        search = partial(chains.from_graphs, setting.model, len(sources["corpus"]), walk)
        sources[source] = work.once(f"chains-{source}", search)
    cache = work.folder / "words.safetensors"
    texts = word_states(questions, size.classifier.encoder, setting.device, cache)
    answers = [question.answer for question in questions]

    def trial(name: str, train_chains: Chains | None, seed: int) -> dict[str, Any]:
        events, found = torch.zeros(len(questions), 2, 0), {}
        if train_chains:
            torch.manual_seed(seed)
            masked_lm = MaskedLM(setting.model.event_graphs.lexicon, size.masked_lm)
            masked_lm.to(setting.device)
            path = work.folder / f"masked-lm-{name}.pt"
            curve = masked_lm.learn(train_chains, chains.from_corpus(corpus.valid), path, seed)
            events = masked_lm.features(phrases)
            alone = events_alone(events[parts[2], :, -1], answers[parts[2]])
            found = {"events_alone": alone, "masked_lm_loss": min(curve)}
            seen = events[parts[0]].flatten(0, 1)
            events = (events - seen.mean(0)) / (seen.std(0) + 1e-6)
        items = list(map(Item, texts, events, answers))
        train, held_out, asked = (items[part] for part in parts)
        torch.manual_seed(seed)
        classifier = Classifier(train[0], size.classifier).to(setting.device)
        errors = classifier.learn(train, held_out, work.folder / f"classifier-{name}.pt", seed)
        right = classifier.is_right(asked)
        figures = {"accuracy": 100 * np.mean(right), "held_out_accuracy": 100 * (1 - min(errors))}
        return {"right": right, "figures": figures | found}

    rows, values = {}, {}
    for row, source in ROWS.items():
        names = [f"{source or 'plain'}-{seed}" for seed in range(size.seeds)]
        trials = [
            work.once(name, partial(trial, name, source and sources[source], seed))
            for seed, name in enumerate(names)
        ]
        rows[row] = {
            metric: {"seeds": [each["figures"][metric] for each in trials]}
            for metric in trials[0]["figures"]
        }
        values[row] = {"accuracy": 100 * np.mean([each["right"] for each in trials], axis=0)}

    counts = {
        "train_questions": kept,
        "held_out_questions": len(valid) - kept,
        "test_questions": len(test),
        "chains": len(sources["corpus"]),
    }
    measured = {
        "over_questions": {row: mean_figure(own["accuracy"]) for row, own in values.items()},
        "paired": paired(values, "DiffNet+GraphPlan")
        | {
            name: lead
            for row in ("DiffNet+Origin", "DiffNet+RandomWalk")
            for name, lead in paired({k: values[k] for k in (row, "DiffNet")}, row).items()
        },
        "distinct_chains": {name: len(set(map(tuple, own))) for name, own in sources.items()},
        "leaks_into_training_stories": {
            "validation": leaks(valid, corpus.train),
            "test": leaks(test, corpus.train),
        },
    }
    return Table(counts, rows, NOTES | measured)


def events_alone(scores: Tensor, answers: Sequence[int]) -> float:
    """The accuracy of choosing by [question, ending] scores."""
    lead = (scores[:, 1] - scores[:, 0]) * (2 * torch.tensor(answers) - 1)
    return 50 * (lead.round(decimals=4).sign() + 1).mean().item()
