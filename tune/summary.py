"""What a sweep leaves for its reader: a table, plots, and the best settings as a recipe."""

import csv
import io
from pathlib import Path
from typing import Any

import numpy as np
import yaml
from matplotlib.figure import Figure

from basics.files import write_bytes, write_text
from tune.ledger import Ledger, Trial
from tune.space import Range

RECIPE = "best.yaml"
MARKERS = {"finished": "o", "stopped": "x", "unfinished": "+"}


def summarise(ledger: Ledger, folder: Path, lasting: dict[str, Any]) -> str:
    """Write the files, and return the table. `lasting` are the settings that outlive the sweep."""
    assert ledger.best is not None
    best = ledger.trials[ledger.best]
    recipe = yaml.safe_dump(lasting | best.values, sort_keys=False, allow_unicode=True)
    write_text(
        folder / RECIPE, f"# Trial {ledger.best}, the best of {len(ledger.trials)}.\n{recipe}"
    )
    metrics = list(best.results[-1].metrics)
    rows: list[list[Any]] = [["trial", "status", "step", *ledger.space, *metrics]]
    for number, trial in sorted(enumerate(ledger.trials), key=lambda pair: _rank(pair[1])):
        last = trial.results[-1] if trial.results else None
        found = [last.metrics.get(name, "") if last else "" for name in metrics]
        values = [trial.values[key] for key in ledger.space]
        rows.append([number, trial.status, last.step if last else "", *values, *found])
    sheet = io.StringIO()
    csv.writer(sheet).writerows(rows)
    write_text(folder / "trials.csv", sheet.getvalue())
    write_bytes(folder / "plots.png", _plots(ledger, best, metrics))

    cells = [[f"{v:.4g}" if isinstance(v, float) else str(v) for v in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.rjust, row, widths)) for row in cells)


def _rank(trial: Trial) -> float:
    return -trial.results[-1].score if trial.results and not trial.error else float("inf")


def _plots(ledger: Ledger, best: Trial, metrics: list[str]) -> bytes:
    """A row for each metric: its value against each key, and each trial's course."""
    trials = [trial for trial in ledger.trials if trial.results and not trial.error]
    has_course = any(len(trial.results) > 1 for trial in trials)
    columns = len(ledger.space) + has_course
    figure = Figure(figsize=(3.2 * columns + 1.4, 2.8 * len(metrics)), layout="constrained")
    grid = figure.subplots(len(metrics), columns, sharey="row", squeeze=False)
    for metric, row in zip(metrics, grid, strict=True):
        row[0].set_ylabel(metric)
        for trial in trials:
            style: dict[str, Any] = {
                "color": "C3" if trial is best else "C0",
                "marker": MARKERS[trial.status],
                "label": "best" if trial is best else trial.status,
            }
            course = [result.metrics[metric] for result in trial.results]
            for axes, (key, entry) in zip(row, ledger.space.items(), strict=False):
                value = trial.values[key]
                axes.plot(
                    [value if isinstance(entry, Range) else str(value)], course[-1:], ls="", **style
                )
                axes.set_xlabel(key)
                if isinstance(entry, Range) and entry.log:
                    axes.set_xscale("log")
                    # Over a decade or so, matplotlib's own labels run into each other.
                    axes.minorticks_off()
                    ticks = np.geomspace(entry.low, entry.high, 4)
                    axes.set_xticks(ticks, [f"{tick:.3g}" for tick in ticks])
            if has_course:
                row[-1].plot([result.step for result in trial.results], course, lw=1, **style)
                row[-1].set_xlabel("step (best checkpoint so far)")
    handles, labels = grid[0, 0].get_legend_handles_labels()
    kinds = dict(zip(labels, handles, strict=True))
    figure.legend(kinds.values(), kinds.keys(), loc="outside right upper", frameon=False)
    picture = io.BytesIO()
    figure.savefig(picture, format="png", dpi=130)
    return picture.getvalue()
