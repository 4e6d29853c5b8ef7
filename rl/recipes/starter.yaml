# RL from the bundled `starter-sft`. Give --data ROCStories, prepared with --flashbacks.
init: starter-sft
objective: grpo
steps: 50  # The reward rises a little until step 100, but the stories read no better.
batch_size: 4
samples: 6
learning_rate: 0.0004
story_temperature: 0.6
flashback_share: 0.4
reveal: 0
checkpoint_every: 5
keep_checkpoints: 1
validate_every: 25
valid_size: 40
