"""The papers' text metrics of any system's stories, each with a 95% interval."""

from stories.judging.display import report
from stories.judging.intervals import Figure, bootstrap, distinct_figure
from stories.judging.measures import Written, measure

__all__ = ["Figure", "Written", "bootstrap", "distinct_figure", "measure", "report"]
