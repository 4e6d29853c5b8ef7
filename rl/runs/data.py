"""A run's training data: reading it, and checking that a resumed run still has the same."""

from contextlib import ExitStack
from pathlib import Path

from basics.errors import UserError
from rl.config import Config
from rl.paths import as_given
from rl.runs.folder import Run
from stories import sample
from stories.annotation import Annotator
from stories.corpus import Corpus, fingerprint, is_prepared
from stories.preparation import Gathered, Sources, gather, given_parts
from stories.report import refuse_wrong_annotations


def read_data(config: Config, run: Run, stack: ExitStack, bare_events: bool) -> Gathered | None:
    """Check the data, and read it if it still has to be prepared."""
    path = Path(config.data) if config.data else None
    if run.has_begun:
        # The run's own prepared copy is enough, where the raw file is gone or is our sample.
        own_copy = run.data.exists() and as_given(config).data == run.config().data
        if not (own_copy and (path is None or not path.exists())):
            if path and not path.exists():
                raise UserError(f"{path} does not exist. Give the run's data with --data.")
            if data_fingerprint(config) != run.facts()["data"]:
                raise UserError(
                    f"{as_given(config).data or 'The sample'} is not the data that {run} "
                    f"was trained on: its hash is {data_fingerprint(config)}, not "
                    f"{run.facts()['data']}. To go on with other data, start a new run with "
                    f"init={run}/model."
                )
        return None
    if path and is_prepared(path):
        _ = Corpus(path).train
        return None

    files = [path] if path else sample.files()
    sources = Sources(
        files,
        given_parts(path) if path else {},
        config.columns,
        max_words=config.max_words,
        bare_events=bare_events,
    )
    gathered = stack.enter_context(gather(sources))
    refuse_wrong_annotations(gathered.report.dropped)
    if gathered.needs_annotation:
        Annotator().check()
    return gathered


def data_fingerprint(config: Config) -> str:
    if config.data is None:
        return fingerprint(sample.files())
    path = Path(config.data)
    return Corpus(path).fingerprint if is_prepared(path) else fingerprint([path])
