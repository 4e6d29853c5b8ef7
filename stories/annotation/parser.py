"""spaCy's small English model: finding it, fetching it when it is missing, and parsing with it."""

import io
import shutil
import tempfile
import urllib.request
import zipfile
from collections.abc import Iterable, Iterator
from functools import cache
from http.client import HTTPException
from importlib.util import find_spec
from pathlib import Path

import spacy
from filelock import FileLock
from spacy.language import Language
from spacy.tokens import Doc

from basics.errors import UserError
from basics.files import cache_folder, whole_folder
from basics.terminal import say
from stories.annotation import conda

MODEL, VERSION = "en_core_web_sm", "3.8.0"
RELEASE = f"{MODEL}-{VERSION}"
TIMEOUT_SECONDS = 5

# The parser's memory grows with its input, and no event lies this far into a sentence.
MAX_CHARACTERS = 2_000

# The model has seen few curly quotes, and tags the ’s of "Tom’s" as anything. One character for
# another, so offsets into the text hold.
_STRAIGHT_QUOTES = str.maketrans("‘’“”", "''\"\"")


@cache
def load() -> Language:
    """Load the pipeline, without named entities. Each process does so only once."""
    source = locate()
    try:
        return spacy.load(source, exclude=["ner", "senter"])
    except (OSError, ValueError) as error:
        raise UserError(
            f"spaCy cannot load {source}: {error}\nRemove it, and it will be fetched again."
        ) from None


def parse(sentences: Iterable[str]) -> Iterator[Doc]:
    """Parse each sentence into one tree. The parser is not allowed to split it further."""
    nlp = load()
    return nlp.pipe((_one_sentence(nlp, sentence) for sentence in sentences), batch_size=256)


def locate() -> str | Path:
    """The installed package, or else our own copy, which is downloaded if it is missing."""
    if find_spec(MODEL):
        return MODEL
    folder = cache_folder() / RELEASE
    if not folder.exists():
        # The workers of a fresh node all arrive here at once.
        with FileLock(f"{folder}.lock"):
            if not folder.exists():
                _fetch(folder)
    return folder


def _one_sentence(nlp: Language, text: str) -> Doc:
    doc = nlp.make_doc(" ".join(text.split())[:MAX_CHARACTERS].translate(_STRAIGHT_QUOTES))
    for token in doc[1:]:
        token.is_sent_start = False
    return doc


def _fetch(folder: Path) -> None:
    say(f"Fetching spaCy's {MODEL} (12 MB) into {folder}.")
    failures = []
    for source, unpack in (("spaCy's release", _unpack_release), ("conda-forge", _unpack_conda)):
        try:
            with tempfile.TemporaryDirectory() as scratch, whole_folder(folder) as partial:
                unpack(Path(scratch))
                shutil.copytree(_model_in(Path(scratch)), partial, dirs_exist_ok=True)
            return
        except (OSError, HTTPException, zipfile.BadZipFile, UserError) as error:
            failures.append(f"  {source}: {error}")
    raise UserError(
        f"Annotation needs spaCy's model {MODEL}, which could not be fetched:\n"
        + "\n".join(failures)
        + f"\nRun `python -m spacy download {MODEL}` on a working connection, or copy the "
        f"model's folder {RELEASE} from another machine to {folder}."
    )


def _unpack_release(scratch: Path) -> None:
    """Unpack the model's wheel. `spacy download` would need pip, and has no time-out."""
    url = f"{spacy.about.__download_url__}/{RELEASE}/{RELEASE}-py3-none-any.whl"
    with urllib.request.urlopen(url, timeout=TIMEOUT_SECONDS) as response:
        zipfile.ZipFile(io.BytesIO(response.read())).extractall(scratch)


def _unpack_conda(scratch: Path) -> None:
    conda.create(scratch / "prefix", "--no-deps", f"spacy-model-{MODEL}={VERSION}")


def _model_in(scratch: Path) -> Path:
    for config in scratch.rglob(f"{RELEASE}/config.cfg"):
        return config.parent
    raise FileNotFoundError(f"the package holds no {RELEASE}")
