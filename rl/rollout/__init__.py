"""Rollout engines, which decode with a copy of the model: in this process, or on Ray actors."""
