"""Our names for the two classes of `transformers` that cross packages."""

from transformers import PreTrainedModel, PreTrainedTokenizerBase

Network = PreTrainedModel
"""A model with a language-modelling head."""
Tokenizer = PreTrainedTokenizerBase
