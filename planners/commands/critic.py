"""The commands that measure any system's stories, and the one that fits a critic."""

import json
from pathlib import Path
from typing import Annotated

import typer

from basics.errors import UserError
from basics.files import check_new_file
from basics.terminal import format_table

StoryFile = Annotated[
    Path,
    typer.Argument(metavar="FILE", help="The stories, as JSON, CSV or text with one on each line."),
]
CriticName = Annotated[
    str | None,
    typer.Option(
        metavar="NAME_OR_FILE",
        help="smollm2, gpt2, or a file from fit-critic.",
        show_default="smollm2",
    ),
]
CriticLimit = Annotated[
    int | None,
    typer.Option(
        min=0, metavar="N", help="How many stories the critic rates.", show_default="10,000 words"
    ),
]


def rate(
    file: StoryFile,
    critic: CriticName = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print a line for each story.")] = False,
) -> None:
    """Score each story and each of its sentences with the critic. Higher is better."""
    from stories.readers import read_texts

    stories = [text.as_story() for text in read_texts(file)]
    from planners.critic.model import load_critic

    model = load_critic(critic)
    for story, rating in zip(stories, model.rate_with_progress(stories), strict=True):
        scores = [round(score, 4) for score in rating.sentences]
        if as_json:
            print(json.dumps({"critic": round(rating.critic, 4), "sentences": scores}))
        else:
            lines = map("  {:+.2f}  {}".format, scores, story.sentences)
            print(f"{rating.critic:+.2f}  {story.prompt or story.title or ''}".strip())
            print(*lines, sep="\n", end="\n\n")
    if not as_json:
        print(f"For scale, real stories score {model.weights.real.value:+.2f} on average.")


def score(
    file: StoryFile,
    references: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="A reference for each story, for BLEU and ROUGE."),
    ] = None,
    skip_opening: Annotated[
        bool | None,
        typer.Option(
            "--skip-opening/--keep-opening",
            help="Drop each first sentence, in references too.",
            show_default="skip it if it is the reference's",
        ),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
    critic: CriticName = None,
    critic_limit: CriticLimit = None,
) -> None:
    """Measure any system's stories, with a 95% interval for each figure."""
    from planners.critic.predictions import with_critic, with_scale
    from stories.metrics.display import report
    from stories.metrics.measures import measure
    from stories.metrics.predictions import predictions_of
    from stories.readers import read_texts

    predictions = predictions_of(read_texts(file, references), skip_opening)
    figures = measure(with_critic(predictions, critic, critic_limit))
    print(report(with_scale(figures, critic), len(predictions), as_json))


def fit_critic(
    out: Annotated[Path, typer.Option(metavar="FILE", help="The JSON file to write.")],
    ratings: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[FILE]...", help="Stories that each have a `rating`."),
    ] = None,
    reader: Annotated[
        str, typer.Option(help="A causal model's name or folder.")
    ] = "HuggingFaceTB/SmolLM2-135M",
    key: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The key that `sheet` wrote.")
    ] = None,
    sheets: Annotated[
        list[Path] | None,
        typer.Option("--sheet", metavar="FILE", help="A judge's sheet; repeatable."),
    ] = None,
    data: Annotated[
        Path | None, typer.Option(help="Good stories to damage.", show_default="the bundled sample")
    ] = None,
    limit: Annotated[int, typer.Option(min=20, help="How many of them to damage.")] = 200,
    worse: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="A weak model's stories, for openings of --data."),
    ] = None,
    columns: Annotated[
        str | None, typer.Option(help="Which column of FILE is which, as in rating=overall.")
    ] = None,
) -> None:
    """Fit a critic to another reader, or to your own ratings or judges' sheets."""
    if bool(key) != bool(sheets) or not (ratings or key):
        raise UserError("Give files of rated stories, or --key with each judge's --sheet, or both.")
    check_new_file(out, "--out")
    from planners.critic import evidence, fitting
    from planners.critic.reader import Reader
    from planners.models.backbones import find_device
    from stories import sample
    from stories.corpus import Corpus, is_prepared
    from stories.readers import Found, read, read_texts

    rated = {str(path): evidence.read_ratings(path, columns) for path in ratings or ()}
    rated |= {str(key): evidence.read_sheets(key, sheets)} if key and sheets else {}
    if data is None or is_prepared(data):
        corpus = Corpus(data).stories("train") if data else sample.stories()
    else:
        corpus = [row.story for row in read([data]) if isinstance(row, Found)]
    samples = [text.as_story() for text in read_texts(worse)] if worse else []
    known = evidence.gather(rated, corpus, limit, samples)

    table = fitting.FeatureTable(str(Path(reader).resolve()) if Path(reader).is_dir() else reader)
    table.add(Reader(reader, find_device()), known.stories())
    fitting.fit(table, known).write(out)
    rows = [
        [name, f"r = {value:.2f}" if name in rated else f"the real story wins {value:.0%}"]
        for name, value in fitting.cross_validate(table, known).items()
    ]
    print(format_table(["On held-out stories", ""], rows, labels=2))
