"""The part of a model card that shows how to load and use the model."""

import inspect
import json
from pathlib import Path
from typing import Any, NamedTuple

from shiftsweep.sweeps.exporting.description import ADAPTER_DESCRIPTION, Description
from shiftsweep.sweeps.tasks.base import TaskSpec
from shiftsweep.sweeps.tasks.registry import TASKS, find_task

_SETTINGS = "`model.config.shiftsweep` has the `max_length`, the settings and any `temperature`."


class Usage(NamedTuple):
    library: str
    markdown: str


class PretrainedBase(NamedTuple):
    """The model that an adapter goes on."""

    name: str  # This is a hub name, or the last part of a folder's path.
    architecture: str
    options: dict[str, Any]  # With these, `from_pretrained` gives it the adapter's head.


def model_usage(described: Description, folder: Path) -> Usage:
    if described.task not in TASKS:
        command = "shiftsweep predict . input.csv predictions.csv --trust-remote-code"
        return Usage("transformers", f"```sh\n{command}\n```\n\n{_SETTINGS}")
    task_spec = find_task(described.task)
    architecture = json.loads((folder / "config.json").read_bytes())["architectures"][0]
    auto_class, trust = _auto_class(task_spec, architecture), _trust(described)
    lines = [
        "import torch",
        f"from transformers import {auto_class}, AutoTokenizer",
        "",
        'folder = "."',
        f"tokenizer = AutoTokenizer.from_pretrained(folder{trust})",
        f"model = {auto_class}.from_pretrained(folder{trust})",
    ]
    return Usage("transformers", _python(lines, described, task_spec))


def adapter_usage(described: Description, task_spec: TaskSpec, base: PretrainedBase) -> Usage:
    auto_class = _auto_class(task_spec, base.architecture) if described.task in TASKS else base.architecture
    trust = _trust(described)
    options = "".join(f", {name}={value!r}" for name, value in base.options.items())
    lines = [
        "import json",
        "from pathlib import Path",
        "",
        "import torch",
        "from peft import PeftConfig, PeftModel",
        f"from transformers import {auto_class}, AutoTokenizer",
        "",
        'folder = "."',
        f"name = PeftConfig.from_pretrained(folder).base_model_name_or_path  # {base.name!r}",
        f"base = {auto_class}.from_pretrained(name, dtype=torch.float32{options}{trust})",
        "model = PeftModel.from_pretrained(base, folder).merge_and_unload().eval()",
        f'model.config.shiftsweep = json.loads(Path(folder, "{ADAPTER_DESCRIPTION}").read_bytes())',
        f"tokenizer = AutoTokenizer.from_pretrained(folder{trust})",
    ]
    return Usage("peft", _python(lines, described, task_spec))


def _auto_class(task_spec: TaskSpec, architecture: str) -> str:
    if "ForSequenceClassification" in architecture:  # Such a model can score choices too.
        return "AutoModelForSequenceClassification"
    return task_spec.auto_class


def _trust(described: Description) -> str:
    return ", trust_remote_code=True" if described.has_own_code else ""


def _python(loading: list[str], described: Description, task_spec: TaskSpec) -> str:
    code = "\n".join(loading) + "\n"
    if described.task in TASKS:
        example = Path(inspect.getfile(type(task_spec))).with_name("usage.txt").read_text("utf-8")
        code += f"\n\n@torch.no_grad()\n{example}"
    return f"```python\n{code}```\n\n{_SETTINGS}"
