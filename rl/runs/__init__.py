"""A run from start to end: launching, its folder, resuming, evaluation and reports."""
