"""`analepsis report`: runs as one HTML page that needs no script and asks no host for anything."""

from collections.abc import Sequence
from pathlib import Path

from basics.errors import UserError
from basics.files import write_bytes
from rl.runs.folder import Run
from rl.runs.report.page import is_report, render
from rl.runs.report.records import read_runs
from stories.metrics.comparison import Comparison

__all__ = ["write_report"]


def write_report(runs: Sequence[Path], out: Path) -> None:
    """Write the page for these runs and comparisons. An earlier report at `out` is replaced."""
    if not runs:
        raise UserError("There is nothing to report on. Give at least one run folder.")
    if out.is_dir():
        raise UserError(f"{out} is a folder. Give --out a file, such as {out / 'report.html'}.")
    if out.exists() and not is_report(out):
        raise UserError(
            f"{out} already exists and is not a report. Choose another --out, or remove it first."
        )
    comparisons = [Comparison.read(path) for path in runs if _is_comparison(path)]
    folders = [path for path in runs if not _is_comparison(path)]
    records = read_runs(folders)
    # A path that is not UTF-8 arrives with lone surrogates.
    page = render(records, comparisons).encode(errors="replace")
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        write_bytes(out, page)
    except OSError as error:
        raise UserError(f"Cannot write {out}: {error.strerror}. Choose another --out.") from error


def _is_comparison(path: Path) -> bool:
    return path.is_file() and (path.suffix == ".json" or not Run(path.parent).has_begun)
