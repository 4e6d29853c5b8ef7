# One reward for all of a story's events (Table 5).
extends: paper/roc/vanilla
objective: weighted
reward: story
