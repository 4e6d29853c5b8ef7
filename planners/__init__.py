"""The planners and what they share: backbones, the decoder and model folders."""
