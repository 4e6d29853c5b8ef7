# Vanilla with the optimal-transport reward.
extends: paper/wp/vanilla
objective: weighted
reward: ot
