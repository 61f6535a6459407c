"""LoRA (Hu et al. 2022) through PEFT. The model keeps its class, so tasks and runners see no difference."""

from collections.abc import Callable, Mapping
from itertools import chain
from typing import Any

import torch
from transformers import PreTrainedModel
from transformers.pytorch_utils import Conv1D

from shiftsweep.trainables.lora.settings import LoraSettings


def add_adapters(model: PreTrainedModel, settings: LoraSettings) -> Callable[[], object]:
    """Only they and the task's head then train. Returns the function that merges them into the weights."""
    from peft import LoraConfig, LoraModel

    body = _body_of(model)
    frozen = {parameter for module in body for parameter in module.parameters(recurse=False)}
    head = [parameter for parameter in model.parameters() if parameter not in frozen]
    layers = {
        name: module
        for name, module in model.named_modules()
        if isinstance(module, torch.nn.Linear | Conv1D) and module in body - {model.get_output_embeddings()}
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


def _body_of(model: PreTrainedModel) -> set[torch.nn.Module]:
    """The modules that come pretrained."""
    base = model.base_model
    # Many checkpoints have no pooler, and T5 keeps a span head beside its layers.
    new = [getattr(base, name, None) for name in ("pooler", "qa_outputs")]
    body = {*base.modules(), model.get_output_embeddings()} - {None}
    return body - {module for part in new if part for module in part.modules()}


def changing(model: PreTrainedModel) -> Mapping[str, torch.Tensor]:
    """The part of its `state_dict` that training can change, with tied weights listed once."""
    saved = model.state_dict()
    learnt = (each for each in model.named_parameters() if each[1].requires_grad)
    return {name: tensor for name, tensor in chain(learnt, model.named_buffers()) if name in saved}


@torch.no_grad()
def set_changing(model: PreTrainedModel, tensors: Mapping[str, torch.Tensor]) -> None:
    for name, tensor in changing(model).items():
        tensor.copy_(tensors[name])
