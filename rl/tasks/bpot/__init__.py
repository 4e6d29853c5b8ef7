"""Training BPOT: the supervised task, and a subclass of it for each objective with a reward."""
