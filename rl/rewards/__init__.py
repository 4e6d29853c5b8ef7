"""Rewards: the paper's likelihood reward, the built-in extras, and users' functions."""
