"""Writing a LoRA trial's weights as a standard PEFT adapter."""

from pathlib import Path
from typing import Any

import torch
from peft import LoraConfig, TaskType, get_peft_model
from safetensors.torch import load_file
from transformers import PreTrainedModel

from shiftsweep.infra.files import user_path, write_json
from shiftsweep.sweeps.config.space import nest
from shiftsweep.sweeps.exporting.description import ADAPTER_DESCRIPTION, Description
from shiftsweep.sweeps.exporting.usage import PretrainedBase
from shiftsweep.sweeps.store.kept_models import KeptModels
from shiftsweep.sweeps.store.records import TrialRecord
from shiftsweep.sweeps.store.sweep import Sweep
from shiftsweep.trainables.parameters import head_parameters, lora_options
from shiftsweep.trainables.settings import ADAPTER, LORA, LoraSettings
from shiftsweep.trainables.tasks.pretrained import config_of

# PEFT has no task type for multiple choice, and then records the model's class instead.
_TASK_TYPES = {
    "ForSequenceClassification": TaskType.SEQ_CLS,
    "ForTokenClassification": TaskType.TOKEN_CLS,
    "ForQuestionAnswering": TaskType.QUESTION_ANS,
    "ForCausalLM": TaskType.CAUSAL_LM,
    "LMHeadModel": TaskType.CAUSAL_LM,
}


def convert_to_peft(folder: Path, run: TrialRecord, sweep: Sweep, description: Description) -> PretrainedBase:
    """Convert a copy of a trial's `model` folder in place."""
    name, kept = run.params["model"], KeptModels(sweep)
    revision = sweep.manifest.models[name].revision
    with kept.original(name) as original:
        model = kept.task.load_model(original)
        options = _loading_options(model, original)
    architecture, weights = type(model).__name__, load_file(folder / ADAPTER)
    head = head_parameters(model)
    config = LoraConfig(
        task_type=next((kind for end, kind in _TASK_TYPES.items() if architecture.endswith(end)), None),
        modules_to_save=_modules_of(list(head), model) or None,
        **lora_options(model, LoraSettings(**nest(run.params)[LORA])),
    )
    with torch.no_grad():
        for key, parameter in head.items():  # PEFT copies the head when it wraps the model.
            parameter.copy_(weights[key])
        if sweep.task_spec.changes_exports:
            kept.copy_config(folder, model)
            kept.task.prepare_export(model)
        adapted: Any = get_peft_model(model, config, revision=revision)
        for key, parameter in model.named_parameters():
            if ".lora_" in key:
                parameter.copy_(weights[key])
    base = sweep.manifest.sweep_file(sweep.folder).parent
    config.base_model_name_or_path = name if revision else str((base / user_path(name)).resolve())
    adapted.save_pretrained(folder, save_embedding_layers=False)

    # Beside a `config.json`, Transformers would take the folder for a whole model.
    for file in (ADAPTER, "config.json"):
        (folder / file).unlink()
    write_json(folder / ADAPTER_DESCRIPTION, description.model_dump())
    if revision:
        return PretrainedBase(name, architecture, {"revision": revision, **options})
    return PretrainedBase(Path(name).name, architecture, options)


def _modules_of(parameters: list[str], model: PreTrainedModel) -> list[str]:
    """Return the modules to store whole. One outside the base model is stored with all that is in it."""
    modules = []
    for name in parameters:
        is_in_base = name.startswith(f"{model.base_model_prefix}.")
        modules.append(name.rpartition(".")[0] if is_in_base else name.partition(".")[0])
    return list(dict.fromkeys(modules))


def _loading_options(model: PreTrainedModel, original: Path) -> dict[str, Any]:
    """Return the keywords with which the pretrained model loads as the task has loaded it."""
    before, after = config_of(original), model.config
    options = {}
    for key in ("id2label", "pad_token_id"):
        if getattr(after, key, None) != getattr(before, key, None):
            options[key] = getattr(after, key)
    if after.num_labels != before.num_labels:
        options["ignore_mismatched_sizes"] = True
    return options
