"""Table 4's systems, by automatic metrics. The paper's figures there are people's judgements."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from basics.batches import batches
from basics.errors import UserError
from basics.files import write_text
from experiments.figures import Table, mean_figure, paired
from experiments.graphplan import LENGTH
from experiments.graphplan_paper.plans import PLANS
from experiments.graphplan_paper.rnn_writer import Outline, RnnWriter
from experiments.graphplan_paper.setting import Setting
from experiments.graphplan_paper.sizes import StoriesSize
from experiments.graphplan_paper.unplanned import train_unplanned
from experiments.work import read_json
from planners.decoding import LocalEngine
from planners.draft import Draft
from planners.graphplan.lexicon import Lexicon, title_of
from planners.graphplan.settings import WriterSettings
from planners.loading import load
from planners.writer import Writer
from planners.writing import plan_then_write
from stories.metrics.intervals import Figure, ngrams
from stories.metrics.measures import Prediction, measure
from stories.metrics.overlap import rouge_l
from stories.prompt import Prompt
from stories.story import Event, Sketch, Story

Plans = Sequence[Sequence[str | None]]
Write = Callable[[Sequence[Outline]], list[list[str]]]

PLANNERS = ["S2S", "S2S(R)", "S2S, sampled", "S2S(R), sampled", "GR", "GraphPlan"]
AT_ONCE = 60

NOTES = {
    "decoding": "Every writer is greedy, and writes one sentence a phrase; with no plan, five.",
    "no_plan": "GPT-2 alone is the writer's twin: the same backbone, seed, stories and steps, with "
    "every phrase masked. cpu_seconds includes its training, and not the planned writer's.",
    "metrics": "All are in per cent but length, in words. title_word is the share of stories that "
    "use a known word of their title. A gold plan has the real story's phrase for each sentence, "
    "so its overlap with that story is a ceiling. Each writer is trained with one seed.",
}


def run(setting: Setting, size: StoriesSize) -> Table:
    corpus, model, work = setting.corpus, setting.model, setting.work
    saved = work.folder.with_name("plans") / f"{PLANS}.json"
    if not saved.exists():
        raise UserError(f"There are no plans in {saved.parent}. Run `plans` with this --work.")
    found, writer, lexicon = read_json(saved), model.model, model.event_graphs.lexicon
    test = corpus.test[: min(size.titles, len(found["GraphPlan"]))]
    plans = {name: found[name][: len(test)] for name in PLANNERS}
    plans["Gold plan"] = list(map(lexicon.phrases_of, test))

    twin = train_unplanned(setting.model_folder, corpus, work.folder / "unplanned")
    rnn = RnnWriter(lexicon, corpus.train, size, setting.device)
    noise = WriterSettings.model_validate(model.manifest.config["writer"])
    curve = rnn.learn(corpus.train, corpus.valid, noise, work.folder / "rnn.pt")
    systems: dict[str, tuple[Write, Plans]] = {
        "GPT-2": (
            _sentences(load(twin, str(setting.device)).model),
            [[None] * LENGTH] * len(test),
        ),
        **{f"{name} + GPT-2": (_sentences(writer), own) for name, own in plans.items()},
        "GraphPlan + RNN": (rnn.write, plans["GraphPlan"]),
    }
    written = {name: _stories(setting, name, test, *system) for name, system in systems.items()}
    _save(setting, "Real stories", test)

    rows, values = {}, {}
    for name, stories in written.items():
        values[name] = by_story(stories, test, lexicon)
        rows[name] = _figures(stories, test, systems[name][1], lexicon)
        rows[name]["title_word"] = mean_figure(values[name]["title_word"])
    rows["Real stories"] = measure([Prediction(story.text) for story in test])
    rows["Real stories"]["title_word"] = mean_figure(by_story(test, test, lexicon)["title_word"])
    config = model.manifest.config
    counts = {"train_stories": len(corpus.train), "test_titles": len(test)}
    counts |= {f"gpt2_{key}": config[key] for key in ("steps", "batch_size")}
    measured: dict[str, Any] = {
        "rnn": {
            "parameters": sum(weights.numel() for weights in rnn.network.parameters()),
            "loss_curve": curve,
            "best_loss": min(curve),
        },
        "paired": paired(values, "GraphPlan + GPT-2"),
    }
    return Table(counts, rows, NOTES | measured)


def by_story(
    stories: Sequence[Story], real: Sequence[Story], lexicon: Lexicon
) -> dict[str, np.ndarray]:
    """The metrics that are means over stories, for paired differences."""

    def of(story: Story, reference: Story) -> tuple[float, float, float]:
        text = story.text.lower()
        grams = ngrams(text.split(), 4)
        on_title = set(lexicon.terms_of(title_of(reference))) & set(lexicon.terms_of(text))
        overlap = rouge_l([(text, reference.text.lower())]).figure().value
        return overlap, 100.0 * (len(set(grams)) < len(grams)), 100.0 * bool(on_title)

    columns = np.array(list(map(of, stories, real))).T
    return dict(zip(("rouge_l", "repeat_4", "title_word"), columns, strict=True))


def _sentences(writer: Writer) -> Write:
    def draft(outline: Outline) -> Draft:
        events = [Event(verb=cue or "") for cue in outline.cues]
        plan = Sketch(events=[*events], order=["vague"] * (len(events) - 1))
        return Draft(Prompt(text=outline.text, kind="title"), plan)

    def write(outlines: Sequence[Outline]) -> list[list[str]]:
        samples = plan_then_write(writer.format, LocalEngine(writer), list(map(draft, outlines)))
        return [sample.story.sentences for sample in samples if sample.story]

    return write


def _figures(
    stories: Sequence[Story], real: Sequence[Story], plans: Plans, lexicon: Lexicon
) -> dict[str, Figure]:
    def against(plans: Plans) -> dict[str, Figure]:
        return measure(
            [
                Prediction(story.text, reference.text, lexicon.verbs_used(plan, story.sentences))
                for story, reference, plan in zip(stories, real, plans, strict=True)
            ]
        )

    figures = against(plans)
    if by_chance := against([*plans[1:], plans[0]]).get("faithfulness"):
        figures["faithfulness_shuffled"] = by_chance
    return figures


def _stories(
    setting: Setting, name: str, real: Sequence[Story], write: Write, plans: Plans
) -> list[Story]:
    spell = setting.model.event_graphs.lexicon.spell
    requests = [
        Outline(text=title_of(story), cues=[phrase and spell(phrase) for phrase in plan])
        for story, plan in zip(real, plans, strict=True)
    ]
    texts = [
        sentences
        for number, batch in enumerate(batches(requests, AT_ONCE))
        for sentences in setting.work.once(f"parts/{_slug(name)}-{number}", partial(write, batch))
    ]
    stories = [
        Story(
            id=story.id,
            title=title_of(story),
            sentences=text,
            phrases=[*filter(None, plan)] or None,
        )
        for story, text, plan in zip(real, texts, plans, strict=True)
    ]
    _save(setting, name, stories)
    return stories


def _save(setting: Setting, name: str, stories: Sequence[Story]) -> None:
    lines = "".join(story.model_dump_json() + "\n" for story in stories)
    write_text(setting.work.folder / f"{_slug(name)}.jsonl", lines)


def _slug(name: str) -> str:
    return "-".join(re.findall(r"\w+", name.lower()))
