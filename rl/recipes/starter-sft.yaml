# The bundled `starter-sft`. Give --data ROCStories, prepared with --flashbacks.
model: HuggingFaceTB/SmolLM2-135M
lora.rank: 8
objective: supervised
input: any
steps: 2000
learning_rate: 0.001
flashback_share: 0.3
shorten: 0.1
reveal: 0.03
generated_share: 0
actors: 0
checkpoint_every: 10
keep_checkpoints: 1
validate_every: 2000  # Perplexity rises as a writer learns to follow its plan, so keep the last step.
