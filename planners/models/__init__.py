"""Networks and their folders: backbones, BART's forward pass, int8 weights and the manifest."""
