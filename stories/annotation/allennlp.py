"""Events as the paper extracts them: the root verb's frame, by AllenNLP's semantic role labeller.

AllenNLP pins a torch from 2022, so it lives in an environment of its own and answers over a pipe
(`allennlp_worker.py`). The root verb comes from our parse, and is written as in `events.py`.
"""

import atexit
import json
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from contextlib import closing, suppress
from functools import cache
from pathlib import Path

from filelock import FileLock
from spacy.tokens import Doc, Span, Token

from basics.errors import UserError, last_line
from basics.files import cache_folder, write_text
from basics.terminal import say
from stories.annotation import clause, conda
from stories.annotation.events import verb_text
from stories.story import Event

PUBLISHED_ARCHIVE = (
    "https://storage.googleapis.com/allennlp-public-models/"
    "structured-prediction-srl-bert.2020.12.15.tar.gz"
)
REQUIREMENTS = ("allennlp-models==2.10.1", "numpy<2")

# Words sent on each side of the verb: BERT reads 512 word pieces at most.
WINDOW = 80


def install() -> Path:
    """Make AllenNLP's environment in our cache, unless it is there, and return its folder."""
    prefix = _prefix()
    with FileLock(f"{prefix}.lock"):
        if not _receipt().exists():
            say(f"Installing AllenNLP into {prefix}, which takes a few minutes.")
            # A conda environment cannot be moved into place, so a receipt marks it as whole.
            shutil.rmtree(prefix, ignore_errors=True)
            try:
                conda.create(prefix, "python=3.9", "pip")
                conda.run([prefix / "bin/python", "-I", "-m", "pip", "install", *REQUIREMENTS])
                conda.run([prefix / "bin/python", "-I", "-c", "import allennlp.predictors"])
            except UserError as error:
                raise UserError(f"Could not make AllenNLP's environment: {error}") from None
            write_text(_receipt(), "\n".join(REQUIREMENTS) + "\n")
    return prefix


def python() -> Path:
    """The interpreter of AllenNLP's environment."""
    if not _receipt().exists():
        raise UserError("AllenNLP is not installed. Run `analepsis setup allennlp` once.")
    return _prefix() / "bin/python"


def check(archive: str | None) -> None:
    """Load the archive once, so that a download or a mistake is not repeated by every worker."""
    if archive and "://" not in archive and not Path(archive).exists():
        raise UserError(f"There is no SRL archive at {archive}. Give a model.tar.gz, or its URL.")
    with closing(SrlProcess(archive)) as worker:
        worker.tags([])


def events_of(sentences: Sequence[Doc], archive: str | None) -> list[Event]:
    verbs = [clause.main_verb(sentence) for sentence in sentences]
    try:
        tags = iter(_worker(archive).tags([verb for verb in verbs if verb is not None]))
    except BaseException:
        # The process has died, or still owes an answer that the next story would receive.
        _worker.cache_clear()
        raise
    return [Event() if verb is None else event_of_frame(verb, next(tags)) for verb in verbs]


def event_of_frame(verb: Token, tags: Sequence[str]) -> Event:
    """The event in a frame's BIO tags, in which a linking verb has its predicate as `arg1`."""
    arg0, arg1, arg2, goal = (_span(_window(verb), tags, f"ARG{n}") for n in (0, 1, 2, 4))
    if not arg0 and clause.predicate(verb) is not None:
        arg0, arg1 = arg1, arg2
    return Event(arg0=arg0, verb=verb_text(verb), arg1=arg1 or goal)


class SrlProcess:
    """A child process that holds one archive. It ends when its standard input closes."""

    def __init__(self, archive: str | None) -> None:
        self._archive = archive or PUBLISHED_ARCHIVE
        script = Path(__file__).with_name("allennlp_worker.py")
        # Without -I, the child would import this file as `allennlp`, and use our PYTHONPATH.
        command = [str(python()), "-I", str(script), self._archive]
        self._stderr = tempfile.TemporaryFile("w+", errors="replace")  # noqa: SIM115
        self._process = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._stderr,
            text=True,
        )

    def tags(self, verbs: Sequence[Token]) -> list[list[str]]:
        """For each verb, one BIO tag for each word in its window."""
        assert self._process.stdin and self._process.stdout
        request = [
            {"words": [word.text for word in _window(verb)], "verb": min(verb.i, WINDOW)}
            for verb in verbs
        ]
        with suppress(BrokenPipeError):
            print(json.dumps(request), file=self._process.stdin, flush=True)
        if answer := self._process.stdout.readline():
            return json.loads(answer)
        raise UserError(
            f"AllenNLP stopped on the archive {self._archive}: {self._last_error()}\n"
            "Give an SRL archive that it can read, or use the default event extractor."
        )

    def close(self) -> None:
        self._process.kill()
        self._process.communicate()
        self._stderr.close()

    def _last_error(self) -> str:
        status = self._process.wait()
        self._stderr.seek(0)
        return last_line(self._stderr.read()) or f"exit status {status}"


@cache
def _worker(archive: str | None) -> SrlProcess:
    worker = SrlProcess(archive)
    atexit.register(worker.close)
    return worker


def _window(verb: Token) -> Span:
    return verb.doc[max(verb.i - WINDOW, 0) : verb.i + WINDOW]


def _span(words: Span, tags: Sequence[str], role: str) -> str:
    """The text of the first span with this role."""
    if f"B-{role}" not in tags:
        return ""
    start = end = tags.index(f"B-{role}")
    while end + 1 < len(tags) and tags[end + 1] == f"I-{role}":
        end += 1
    return words[start : end + 1].text


def _prefix() -> Path:
    return cache_folder() / "allennlp"


def _receipt() -> Path:
    return _prefix() / "analepsis-installed.txt"
