# Vanilla with the optimal-transport reward.
extends: paper/roc/vanilla
objective: weighted
reward: ot
