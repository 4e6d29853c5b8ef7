# Flashback with the story's loss as the reward.
extends: paper/wp/flashback
objective: weighted
reward: story
