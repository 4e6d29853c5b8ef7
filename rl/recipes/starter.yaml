# RL from the bundled `starter-sft`. Give --data ROCStories, prepared with --flashbacks.
init: starter-sft
objective: grpo
steps: 200
batch_size: 4
samples: 6
learning_rate: 0.0003
flashback_share: 0.4
reveal: 0
checkpoint_every: 5
keep_checkpoints: 1
validate_every: 20
valid_size: 32
