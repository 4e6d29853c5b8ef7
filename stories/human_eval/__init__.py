"""Judging by people: blind sheets of several systems' stories, and the tally of filled ones."""
