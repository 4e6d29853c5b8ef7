# RL from outlines alone, for a chat model that has never learned them. It suits two CPU cores.
data: outline-sample
max_words: 160
model: HuggingFaceTB/SmolLM2-135M-Instruct
lora.rank: 8
rewards: [outline, length, clean]
steps: 24
batch_size: 4
samples: 6
learning_rate: 0.001
kl: 0
anchor: 0
flashback_share: 0
validate_every: 24
