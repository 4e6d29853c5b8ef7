# Vanilla on ROCStories (Lu et al. 2023, appendix A.2). The paper's seeds are 5, 9998 and 20016.
model: facebook/bart-base
input: opening
seed: 5
epochs: 10
batch_size: 10
learning_rate: 0.00005
objective: supervised
generated_share: 1
flashback_share: 0
reveal: 0
best_by: perplexity
decoding: paper
long_stories: cut
validate_every: 2000
checkpoint_every: 2000
valid_size: 1000
pretraining:
  batch_size: 10
  learning_rate: 0.00001
