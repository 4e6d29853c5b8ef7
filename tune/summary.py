"""The summary of a sweep: a table of its trials, plots, and the best settings as a recipe."""

import csv
import io
from pathlib import Path
from typing import Any

import numpy as np
import yaml
from matplotlib.figure import Figure

from basics.files import write_bytes, write_text
from basics.terminal import format_table
from tune.search_space import Range
from tune.state import SweepState, Trial

MARKERS = {"finished": "o", "stopped": "x", "unfinished": "+"}


def summarise(state: SweepState, folder: Path, graph: str) -> str:
    """Write the files and return the table. `graph` is where the sweep builds its GraphPlan."""
    ranking = state.ranking
    best = state.trials[ranking[0]]
    # A trial is shorter than a real run, so its length is left out of the recipe.
    is_share = 0 < (state.settings.get("warmup") or 0) < 1
    lengths = ("steps",) if is_share else ("steps", "warmup")
    given = {key: value for key, value in state.settings.items() if key not in lengths}
    given |= {"graph": graph} if state.builds_graph else {}
    settings = best.values if state.planner_model else given | best.values
    recipe = yaml.safe_dump(settings, sort_keys=False, allow_unicode=True)
    heading = f"# Trial {ranking[0]}, the best of {len(state.trials)}."
    write_text(folder / "best.yaml", f"{heading}\n{recipe}")

    metrics = list(best.results[-1].metrics)
    rows: list[list[Any]] = [["trial", "status", "step", *state.space, *metrics]]
    for number in dict.fromkeys([*ranking, *range(len(state.trials))]):
        trial = state.trials[number]
        last = trial.results[-1] if trial.results else None
        found = [last.metrics.get(name, "") if last else "" for name in metrics]
        values = [trial.values[key] for key in state.space]
        rows.append([number, trial.status, last.step if last else "", *values, *found])
    sheet = io.StringIO()
    csv.writer(sheet).writerows(rows)
    write_text(folder / "trials.csv", sheet.getvalue())
    write_bytes(folder / "plots.png", _plots(state, best, metrics))

    cells = [[f"{v:.4g}" if isinstance(v, float) else str(v) for v in row] for row in rows]
    return format_table(cells[0], cells[1:], labels=0)


def _plots(state: SweepState, best: Trial, metrics: list[str]) -> bytes:
    """Draw a row of plots for each metric: one against each swept key, and one over the steps."""
    trials = [state.trials[number] for number in sorted(state.ranking)]
    has_curve = any(len(trial.results) > 1 for trial in trials)
    columns = len(state.space) + has_curve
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
            curve = [result.metrics[metric] for result in trial.results]
            for axes, (key, entry) in zip(row, state.space.items(), strict=False):
                value = trial.values[key] if isinstance(entry, Range) else str(trial.values[key])
                axes.plot([value], curve[-1:], ls="", **style)
                axes.set_xlabel(key)
                if isinstance(entry, Range) and entry.log:
                    axes.set_xscale("log")
                    # Over a decade or so, matplotlib's own labels run into each other.
                    axes.minorticks_off()
                    ticks = np.geomspace(entry.low, entry.high, 4)
                    axes.set_xticks(ticks, [f"{tick:.3g}" for tick in ticks])
            if has_curve:
                row[-1].plot([result.step for result in trial.results], curve, lw=1, **style)
                row[-1].set_xlabel("step (best checkpoint so far)")
    handles, labels = grid[0, 0].get_legend_handles_labels()
    kinds = dict(zip(labels, handles, strict=True))
    figure.legend(kinds.values(), kinds.keys(), loc="outside right upper", frameon=False)
    picture = io.BytesIO()
    figure.savefig(picture, format="png", dpi=130)
    return picture.getvalue()
