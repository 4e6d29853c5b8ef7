# BPOT on short stories: it teaches `starter-sft` your stories, and then does RL.
init: starter-sft
objective: grpo
warmup: 0.75
learning_rate: 0.0003
