"""A run's training data: reading it, and checking that a resumed run still has the same."""

from contextlib import ExitStack
from itertools import islice
from pathlib import Path

from basics.errors import UserError
from rl.config import Config
from rl.paths import as_given
from rl.runs.folder import Run
from stories import sample
from stories.annotation import Annotator
from stories.corpus import Corpus, Part, fingerprint, is_prepared, part_file
from stories.preparation import Gathered, Sources, gather
from stories.prompt import Prompt, parse_row
from stories.readers import given_parts
from stories.report import refuse_wrong_annotations
from stories.story import Story, heading

READING = ("columns", "max_words", "window")
"""The keys that say how the run's own corpus is made."""


def read_data(config: Config, run: Run, stack: ExitStack, bare_events: bool) -> Gathered | None:
    """Check the data, and read it unless it is prepared or the run has a prepared copy of it."""
    path = Path(config.data) if config.data else None
    if run.has_results and not has_same_data(config, run):
        if path and not path.exists():
            raise UserError(f"{path} does not exist. Give the run's data with --data.")
        raise UserError(
            f"{as_given(config).data or 'The sample'} is not the data that {run} was trained on: "
            f"its hash is {data_fingerprint(config)}, not {run.facts()['data']}. To go on with "
            f"other data, start a new run with init={run}/model."
        )
    if run.data.exists() and (run.has_results or _is_read_alike(config, run, bare_events)):
        return None
    if path and is_ready(config):
        _ = Corpus(path).train
        return None

    files = [path] if path else sample.files()
    sources = Sources(
        files,
        given_parts([path]) if path else {},
        config.columns,
        max_words=config.max_words,
        bare_events=bare_events,
        window=config.window,
    )
    gathered = stack.enter_context(gather(sources))
    refuse_wrong_annotations(gathered.report.dropped)
    if path:
        gathered.report.preview.show()
    if gathered.needs_annotation:
        Annotator().check()
    return gathered


def is_ready(config: Config) -> bool:
    """Whether the data can be trained on as it is, with no copy in the run."""
    path = Path(config.data or "")
    return bool(config.data) and is_prepared(path) and config.window in (None, Corpus(path).window)


def has_same_data(config: Config, run: Run) -> bool:
    """The run's own prepared copy is enough, where the raw file is gone or is our sample."""
    if not run.has_begun:
        return False
    is_there = config.data is not None and Path(config.data).exists()
    if not is_there and run.data.exists() and as_given(config).data == run.config().data:
        return True
    return (is_there or config.data is None) and data_fingerprint(config) == run.facts()["data"]


def _is_read_alike(config: Config, run: Run, bare_events: bool) -> bool:
    return (
        has_same_data(config, run)
        and bare_events == (run.facts()["kind"] == "pretrained")
        and all(getattr(config, key) == getattr(run.config(), key) for key in READING)
    )


def first_prompts(config: Config, run: Run, raw_data: Gathered | None) -> list[Prompt]:
    """Two prompts with any annotated stories, without preparing or loading the whole corpus."""
    if raw_data:
        raw_data.spool.seek(0)
        rows = list(map(parse_row, islice(raw_data.spool, 2)))
    else:
        with _part_file(config, run, "train").open("rb") as file:
            rows = list(map(parse_row, islice(filter(bytes.strip, file), 2)))
    stories = [row for row in rows if isinstance(row, Story)]
    stories = Annotator()(stories) if raw_data and stories else stories
    told = [Prompt.of(story, "prompt" if heading(story) else "opening") for story in stories]
    return told or [row for row in rows if isinstance(row, Prompt)]


def count_stories(config: Config, run: Run, raw_data: Gathered | None, part: Part = "train") -> int:
    if raw_data:
        return raw_data.parts.count(part)
    with _part_file(config, run, part).open("rb") as file:
        return sum(1 for _ in file)


def _part_file(config: Config, run: Run, part: Part) -> Path:
    return part_file(run.data if run.data.exists() else Path(str(config.data)), part)


def data_fingerprint(config: Config) -> str:
    if config.data is None:
        return fingerprint(sample.files())
    path = Path(config.data)
    return Corpus(path).fingerprint if is_prepared(path) else fingerprint([path])
