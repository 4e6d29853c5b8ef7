# Tests a whole set-up, policy gradient included, with a tiny random model and no download.
model: tiny
objective: policy_gradient
steps: 20
learning_rate: 0.003
samples: 2
checkpoint_every: 10
validate_every: 10
valid_size: 8
