"""The page itself. Its template escapes everything but the charts and the style sheet."""

from collections.abc import Sequence
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from rl.runs.report.charts import chart_sections
from rl.runs.report.curves import POINTS
from rl.runs.report.experiments import best_keys, group_runs, show_setting
from rl.runs.report.records import Record
from stories.metrics import display
from stories.metrics.comparison import Comparison

GENERATOR = "Analepsis report"


def render(records: Sequence[Record], comparisons: Sequence[Comparison] = ()) -> str:
    templates = Environment(
        loader=FileSystemLoader(Path(__file__).parent / "templates"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["setting"] = show_setting
    groups = group_runs(records)
    return templates.get_template("page.html").render(
        generator=GENERATOR,
        runs=records,
        comparisons=comparisons,
        display=display,
        groups=groups,
        best_keys=best_keys(groups),
        sections=chart_sections(groups),
        points=POINTS,
    )


def is_report(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return f'<meta name="generator" content="{GENERATOR}">'.encode() in file.read(200)
