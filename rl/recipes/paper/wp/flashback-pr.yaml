# Flashback with both pretraining and the story reward.
extends: paper/wp/flashback-rl
pretraining.first: true
