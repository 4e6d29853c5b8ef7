# For one GPU of 24 GB or more, or for many. It has not been run on one.
model: HuggingFaceTB/SmolLM2-360M
lora.rank: 16  # Actors are sent only the adapter.
input: any
objective: grpo
warmup: 0.75
learning_rate: 0.0005
batch_size: 64
samples: 8
micro_batch_tokens: auto
staleness: 1  # The actors sample the next batch while the learners learn from this one.
