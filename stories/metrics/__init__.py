"""Metrics of stories, such as BLEU and Distinct-n, with confidence intervals."""
