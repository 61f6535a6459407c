"""The precision of a model's matrix products. Trained weights are always fp32."""

import torch
from transformers import PreTrainedModel
from transformers.pytorch_utils import Conv1D

FP32, BF16, FP16 = "fp32", "bf16", "fp16"
DTYPES = {FP32: torch.float32, BF16: torch.bfloat16, FP16: torch.float16}


def precision_on(device: torch.device, setting: str) -> str:
    """Return the precision that a value of the setting stands for."""
    if setting != "auto":
        return setting
    if device.type == "cuda":
        return BF16 if torch.cuda.is_bf16_supported(including_emulation=False) else FP32
    return BF16 if torch.cpu._is_avx512_bf16_supported() else FP32


def scoring_precision(device: torch.device, trained_in: str) -> str:
    """Return the precision that a model was scored in as a trial, or fp32 if this device lacks that."""
    is_available = device.type == "cuda" if trained_in == FP16 else trained_in == precision_on(device, "auto")
    return trained_in if is_available else FP32


def halve_frozen_layers(model: PreTrainedModel, precision: str) -> None:
    """Store the frozen linear layers in the precision that autocast would copy them to at every step."""
    output_layer = model.get_output_embeddings()  # It may share its weights with the embeddings.
    for module in model.modules():
        is_linear = isinstance(module, torch.nn.Linear | Conv1D) and module is not output_layer
        if is_linear and not any(parameter.requires_grad for parameter in module.parameters()):
            module.to(DTYPES[precision])


def has_half_weights(model: torch.nn.Module) -> bool:
    return any(parameter.dtype in (torch.bfloat16, torch.float16) for parameter in model.parameters())
