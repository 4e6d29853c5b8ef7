"""What all the experiments' commands take."""

from argparse import ArgumentParser
from collections.abc import Iterable
from pathlib import Path

from basics.errors import UserError
from stories.corpus import Corpus, is_prepared

RESULTS = Path(__file__).with_name("results")


def common_options(parser: ArgumentParser, sizes: Iterable[str]) -> ArgumentParser:
    parser.add_argument("--data", type=Path, required=True, help="a prepared corpus")
    parser.add_argument("--planner", type=Path, required=True, metavar="MODEL")
    parser.add_argument("--work", type=Path, required=True, metavar="DIR", help="for checkpoints")
    parser.add_argument("--size", choices=list(sizes), default="cpu")
    parser.add_argument("--results", type=Path, default=RESULTS, metavar="DIR")
    return parser


def open_corpus(data: Path) -> Corpus:
    if not is_prepared(data):
        raise UserError(f"{data} is not a prepared corpus. Run `analepsis prepare`.")
    corpus = Corpus(data.resolve())
    if min(len(corpus.valid), len(corpus.test)) < 2:
        raise UserError(f"{data} needs at least two validation and two test stories.")
    return corpus
