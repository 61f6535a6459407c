"""Which of a model's parameters are trained: all of them or LoRA adapters, less any that a stage freezes."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import torch
from transformers import PreTrainedModel
from transformers.pytorch_utils import Conv1D

from shiftsweep.infra.errors import InputError, listed
from shiftsweep.trainables.settings import LoraSettings


def add_adapters(model: PreTrainedModel, settings: LoraSettings) -> Callable[[], object]:
    """Add LoRA adapters (Hu et al. 2022) in place, and return a function that merges them into the weights.

    Only the adapters, the head and weights that were not pretrained stay trainable. The model keeps its
    class, so tasks and runners see no difference.
    """
    from peft import LoraConfig, LoraModel

    head = head_parameters(model)
    adapted = LoraModel(model, LoraConfig(**lora_options(model, settings)), "default")
    for parameter in head.values():
        parameter.requires_grad_()
    return adapted.merge_and_unload


def head_parameters(model: PreTrainedModel) -> dict[str, torch.nn.Parameter]:
    """Return the parameters of the task's head, and any others that were not pretrained."""
    random_weights: Any = model.random_weights
    body = {*model.base_model.modules(), model.get_output_embeddings()} - {None}
    in_body = {parameter for module in body for parameter in module.parameters(recurse=False)}
    return {
        name: parameter
        for name, parameter in model.named_parameters()
        if parameter not in in_body or name in random_weights
    }


def can_draw_again(model: PreTrainedModel) -> bool:
    """Return whether `draw_again` knows all that a seed decides in a model with adapters."""
    random_weights: Any = model.random_weights
    return head_parameters(model).keys() <= set(random_weights)


@torch.no_grad()
def draw_again(state: Mapping[str, torch.Tensor], model: PreTrainedModel, seed: int) -> None:
    """Draw the adapters and the new head in a state on the host, as loading the model again would be slow."""
    generator = torch.Generator().manual_seed(seed)
    random_weights: Any = model.random_weights
    spread = getattr(model.config.get_text_config(), "initializer_range", 0.02)
    for name, tensor in state.items():
        if ".lora_A." in name:
            bound = tensor.shape[1] ** -0.5  # This is PEFT's own initialisation.
            tensor.uniform_(-bound, bound, generator=generator)
        elif name in random_weights and tensor.ndim == 2:
            tensor.normal_(0, spread, generator=generator)


def lora_options(model: PreTrainedModel, settings: LoraSettings) -> dict[str, Any]:
    """Return the arguments of PEFT's `LoraConfig`, which name each adapted layer in full."""
    head, output_layer = set(head_parameters(model).values()), model.get_output_embeddings()
    layers = {}
    for name, module in model.named_modules():
        is_linear = isinstance(module, torch.nn.Linear | Conv1D)
        if is_linear and module.weight not in head and module is not output_layer:
            layers[name] = module
    if settings.target_modules not in (None, ["all-linear"]):
        layers = {name: layers[name] for name in _ending_in(settings.target_modules or [], list(layers))}
    return {
        "r": settings.rank,
        "lora_alpha": settings.alpha,
        "lora_dropout": settings.dropout,
        "target_modules": list(layers),
        "fan_in_fan_out": any(isinstance(module, Conv1D) for module in layers.values()),
    }


def _ending_in(endings: Sequence[str], layers: Sequence[str]) -> list[str]:
    known = listed(dict.fromkeys(name.rpartition(".")[2] for name in layers))
    if not endings:
        raise InputError(f"it names no layer. The names of the model's linear layers end in: {known}.")
    chosen = set()
    for ending in endings:
        matching = [name for name in layers if name == ending or name.endswith(f".{ending}")]
        if not matching:
            raise InputError(
                f"the model has no pretrained linear layer {ending}. Their names end in: {known}."
            )
        chosen.update(matching)
    return [name for name in layers if name in chosen]


def freeze(model: Any, parameters: Iterable[torch.nn.Parameter]) -> None:
    """Freeze these parameters for a stage, and unfreeze those that the last call froze."""
    for name in frozen_names(model):
        model.get_parameter(name).requires_grad_()
    chosen = {parameter for parameter in parameters if parameter.requires_grad}
    model.frozen_by_stage = frozenset(name for name, tensor in model.named_parameters() if tensor in chosen)
    for name in frozen_names(model):
        model.get_parameter(name).requires_grad_(False)
    if not any(parameter.requires_grad for parameter in model.parameters()):
        raise InputError("A stage freezes every parameter of the model. Leave some to train.")


def frozen_names(model: PreTrainedModel) -> frozenset[str]:
    return getattr(model, "frozen_by_stage", frozenset())


def trainable_state(model: PreTrainedModel) -> dict[str, torch.Tensor]:
    """Return the part of the `state_dict` that any stage can change, with tied weights listed once."""
    persistent, frozen = model.state_dict(), frozen_names(model)
    state = {
        name: tensor for name, tensor in model.named_parameters() if tensor.requires_grad or name in frozen
    }
    return {
        name: tensor for name, tensor in (state | dict(model.named_buffers())).items() if name in persistent
    }


@torch.no_grad()
def load_trainable_state(model: PreTrainedModel, state: Mapping[str, torch.Tensor]) -> None:
    for name, tensor in trainable_state(model).items():
        tensor.copy_(state[name])
