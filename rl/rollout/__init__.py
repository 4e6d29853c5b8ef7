"""Rollouts: sampling and rewarding with a copy of the model, in this process or on Ray actors."""
