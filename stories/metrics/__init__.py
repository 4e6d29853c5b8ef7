"""Metrics of stories. `text` needs no model; `measures` gives each figure its interval."""
