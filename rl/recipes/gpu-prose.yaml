# RL from outlines with a judge, for one GPU of 24 GB or more, or for many. It has not been run on one.
# For a model of 8B parameters, such as Qwen/Qwen3-8B, change `model` and use cards of 80 GB.
data: outline-sample
model: HuggingFaceTB/SmolLM2-1.7B-Instruct
lora.rank: 16
rewards:
  - outline
  - length
  - clean
  - {name: sense, weight: 1.5}
  # Start any OpenAI-compatible server first, with a larger model than the one that you train.
  - {name: judge, endpoint: "http://127.0.0.1:8001/v1", model: judge, concurrency: 64}
learning_rate: 0.0002
kl: 0.1
batch_size: 8
samples: 8
temperature: 0.8
flashback_share: 0
one_pass_share: 0.6
micro_batch_tokens: auto
staleness: 1  # The next batch is sampled while the judge reads this one.
validate_every: 25
