"""What a torch device can do."""

import torch


def has_bf16(device: torch.device) -> bool:
    """Whether the device has instructions for it. Any device can emulate it, slowly."""
    if device.type == "cpu":
        return any(map(torch.cpu.get_capabilities().get, ("avx512_bf16", "amx_bf16")))
    return device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
