# The bundled `starter-prose-sft`, once it is exported with --adapter --strength 0.5 --half.
data: prose-sample
model: HuggingFaceTB/SmolLM2-360M-Instruct
lora.rank: 8
objective: supervised
epochs: 2
batch_size: 4
learning_rate: 0.001
flashback_share: 0
actors: 0
checkpoint_every: 20
validate_every: 135
valid_size: 30
