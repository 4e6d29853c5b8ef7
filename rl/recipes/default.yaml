# What `train` does if it is given no model: it teaches the starter any stories that your data has,
# and then does RL from their outlines.
data: outline-sample
init: starter-prose-sft
objective: grpo
warmup: 0.75
batch_size: 4
learning_rate: 0.0006
temperature: 0.7
kl: 0.1  # Rewards for each sentence pull much harder than one for the story.
flashback_share: 0
one_pass_share: 0.6  # RL writes in one pass.
valid_size: 16
