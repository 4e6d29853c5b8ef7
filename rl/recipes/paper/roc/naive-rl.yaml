# Each event rewarded by its own sentence (Table 5).
extends: paper/roc/vanilla
objective: weighted
reward: sentence
