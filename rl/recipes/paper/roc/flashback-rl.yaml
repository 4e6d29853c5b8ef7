# Flashback with the story's loss as the reward.
extends: paper/roc/flashback
objective: weighted
reward: story
