# The settings of the release's tests. Each one that affects a result is spelt out, so that the
# recorded results still hold when a default changes.
input: opening
plan: sketch
mask_unit: event
seed: 0

steps: 4
batch_size: 4
gradient_accumulation: 1
activation_checkpointing: false
learning_rate: 0.01
weight_decay: 0.01
clip: 1.0
dropout: false
flashback_share: 0.4
reveal: 0.1

objective: policy_gradient
reward: ot
extra_rewards: []
warmup: 1
generated_share: 0.25
sentence_loss: mean
samples: 2
temperature: 1.0
gamma: 0.5
anchor: 1.0
max_ratio: 2.0
beta: 0.7
eta: 2.5
solver: ipot
ot_step: 0.25
ot_iterations: 5
lambda: 0.5

ray: false
staleness: 0
zero: 0
device: cpu
precision: fp32

checkpoint_every: 4
keep_checkpoints: 1
validate_every: 100
valid_size: 1
best_by: faithful_perplexity

pretraining: {first: false, tasks: joint, mask: 0.25}
planner:
  topics: 2
  lda_iterations: 5
  width: 4
  epochs: 2
  margin: 0.3
  negatives: 8
  beam: 4
  graphs: 2
  start: coherent
  temperature: 0.2
writer: {mask: 0.2, mask_all: 0.1}
