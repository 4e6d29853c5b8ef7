# Vanilla on WritingPrompts (Lu et al. 2023, appendix A.2).
extends: paper/roc/vanilla
input: prompt
max_words: 500
batch_size: 64
gradient_accumulation: 8
learning_rate: 0.00002
validate_every: 500
checkpoint_every: 500
