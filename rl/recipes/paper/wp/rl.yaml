# One reward for all of a story's events (Table 5).
extends: paper/wp/vanilla
objective: weighted
reward: story
