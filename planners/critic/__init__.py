"""The critic, which scores how well a story reads: a frozen language model and a few weights."""
