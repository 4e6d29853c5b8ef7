# Each event rewarded by its own sentence (Table 5).
extends: paper/wp/vanilla
objective: weighted
reward: sentence
