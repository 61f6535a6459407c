"""LoRA (Hu et al. 2022) through PEFT. The model keeps its class, so tasks and runners see no difference."""

from collections.abc import Callable, Mapping
from itertools import chain
from typing import Any

import torch
from transformers import PreTrainedModel
from transformers.pytorch_utils import Conv1D

from shiftsweep.trainables.settings import LoraSettings


def add_adapters(model: PreTrainedModel, settings: LoraSettings) -> Callable[[], object]:
    """Only they, the head and weights that were not pretrained then train. Returns what merges them."""
    from peft import LoraConfig, LoraModel

    drawn: Any = model.drawn_weights
    output_layer = model.get_output_embeddings()
    body = {*model.base_model.modules(), output_layer} - {None}
    frozen = {parameter for module in body for parameter in module.parameters(recurse=False)}
    frozen -= {parameter for name, parameter in model.named_parameters() if name in drawn}
    head = set(model.parameters()) - frozen
    layers = {
        name: module
        for name, module in model.named_modules()
        if isinstance(module, torch.nn.Linear | Conv1D)
        and module.weight in frozen
        and module is not output_layer
    }
    options: dict[str, Any] = {
        "r": settings.rank,
        "lora_alpha": settings.alpha,
        "lora_dropout": settings.dropout,
        "target_modules": list(layers),
        "fan_in_fan_out": any(isinstance(module, Conv1D) for module in layers.values()),
    }
    adapted = LoraModel(model, LoraConfig(**options), "default")
    for parameter in head:
        parameter.requires_grad_()
    return adapted.merge_and_unload


def trainable_state(model: PreTrainedModel) -> Mapping[str, torch.Tensor]:
    """The part of its `state_dict` that training can change, with tied weights listed once."""
    saved = model.state_dict()
    learnt = (each for each in model.named_parameters() if each[1].requires_grad)
    return {name: tensor for name, tensor in chain(learnt, model.named_buffers()) if name in saved}


@torch.no_grad()
def load_trainable_state(model: PreTrainedModel, tensors: Mapping[str, torch.Tensor]) -> None:
    for name, tensor in trainable_state(model).items():
        tensor.copy_(tensors[name])
