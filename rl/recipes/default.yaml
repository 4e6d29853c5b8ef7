# What `train` does if it is given no model: it teaches the starter your stories, and then does RL.
init: starter-sft
objective: grpo
warmup: 0.75
learning_rate: 0.0003
