"""The tests that every method must pass."""

import re
import shutil
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import pytest
import torch

from shiftsweep.infra.storage import Storage
from shiftsweep.trainables.config import SHARED_STAGES, Fit, TrialConfig, TrialResult, trial_folder
from shiftsweep.trainables.examples import Splits
from shiftsweep.trainables.methods.base import Method
from shiftsweep.trainables.methods.erm import Erm
from shiftsweep.trainables.settings import LoraSettings, PretrainSettings, Settings, TrainingSettings
from shiftsweep.trainables.testing.tiny import SOURCES, TARGET, TASKS, save_tiny_model, tiny_splits
from shiftsweep.trainables.trial import run_trial
from shiftsweep.trainables.worker import Worker

_SLOW_TO_LEARN = ("multi_label", "token_classification")


class MethodContract:
    """Subclass this in a test file, with a name that starts with `Test`, and set `method`.

    The data has the sources `films` and `food`, and unlabelled text of `hotels`.

    Attributes:
        method: The class to test.
        settings: An instance of its `settings_class`. None means the defaults.
        tasks: The names of the built-in tasks to test it on. The default leaves out `regression`,
            `multi_label` and `token_classification`.
        training: Settings of the trial, such as `learning_rate`, that replace those of the suite.
        pretrain: The settings of `params.pretrain`, which is off by default.
    """

    method: type[Method]
    settings: Settings | None = None
    tasks: Sequence[str] = ("classification", "multiple_choice", "extractive_qa", "language_model")
    training: Mapping[str, Any] = {}
    pretrain = PretrainSettings(epochs=0)

    def pytest_generate_tests(self, metafunc: pytest.Metafunc) -> None:
        if "task" in metafunc.fixturenames:
            metafunc.parametrize("task", self.tasks)

    @pytest.fixture
    def splits(self, task: str, tmp_path: Path) -> Splits:
        model_type = "gpt2" if task == "language_model" else "bert"
        save_tiny_model(tmp_path / "model", model_type, masked_lm=self.pretrain.epochs > 0)
        return tiny_splits(task, tmp_path / "model")

    @pytest.fixture
    def make_config(self, task: str, tmp_path: Path) -> Callable[..., TrialConfig]:
        """Return a function that makes a trial with new storage, from keywords of `TrainingSettings`."""
        torch.set_num_threads(1)
        settings = self.settings or self.method.settings_class()
        unlabelled = (TARGET,) if self.method.unlabelled_domains(settings) else ()
        usual = {"learning_rate": 0.01, "batch_size": 8, "epochs": 1, "precision": "fp32", **self.training}
        return lambda **changes: TrialConfig(
            number=0,
            task=TASKS[task],
            model=Storage(str(tmp_path / "model")),
            settings=TrainingSettings(**usual | changes),
            method=self.method,
            method_settings=settings,
            fits=[Fit(SOURCES, None, SOURCES, unlabelled, targets=(TARGET,))],
            domains=(*SOURCES, TARGET),
            objectives=[TASKS[task].metrics[0].name],
            worst_domain=False,
            may_be_pruned=False,
            pretrain=self.pretrain,
            storage=_KeepingStorage(**vars(Storage(tempfile.mkdtemp(dir=tmp_path)).claim())),
        )

    def test_it_learns_the_task_on_packed_batches(self, make_config: Any, splits: Splits, task: str) -> None:
        result = run_to_end(make_config(epochs=25 if task in _SLOW_TO_LEARN else 10), splits)
        assert result.hardware["batches"] == "packed", result.notices
        metrics = [item for point in result.history for item in point["metrics"].items()]
        losses = [value for name, value in metrics if re.fullmatch(r"train/(\w+/)?loss", name)]
        assert losses[-1] < losses[0] / 2
        if task == "language_model":
            assert result.objectives[0] < 6
        else:
            assert result.objectives[0] > (80 if task == "extractive_qa" else 0.8)

    def test_only_the_seed_decides_the_result(self, make_config: Any, splits: Splits) -> None:
        fits = [Fit(SOURCES, None, SOURCES, targets=(TARGET,))]
        plain = replace(make_config(), method=Erm, method_settings=Settings(), fits=fits)
        expected, expected_plain = run_to_end(make_config(), splits), run_to_end(plain, splits)
        worker = Worker(torch.device("cpu"))
        assert run_to_end(make_config(seed=1), splits, worker) != expected
        assert run_to_end(make_config(), splits, worker) == expected
        assert run_to_end(replace(plain, number=1), splits, worker) == expected_plain

    def test_it_resumes_with_lora(self, make_config: Any, splits: Splits) -> None:
        self.test_it_resumes_bit_for_bit(make_config, splits, rank=2)

    def test_it_resumes_bit_for_bit(self, make_config: Any, splits: Splits, rank: int = 0) -> None:
        config = replace(make_config(), checkpoint_seconds=0, lora=LoraSettings(rank, dropout=0.1))
        expected = run_to_end(config, splits)
        checkpoints = sorted(Path(config.storage.root, trial_folder(0, "checkpoints")).iterdir())
        # It resumes from the middle of each stage, and from the end and the start of neighbouring ones.
        starts = [index for index, file in enumerate(checkpoints) if file.stem.endswith("step-000000000")]
        middles = [(start + end) // 2 for start, end in pairwise([0, *starts, len(checkpoints)])]
        for index in sorted({*middles, *starts, *(max(start - 1, 0) for start in starts)}, reverse=True):
            for later in checkpoints[index + 1 :]:
                later.unlink(missing_ok=True)
            shutil.rmtree(Path(config.storage.root, SHARED_STAGES), ignore_errors=True)
            assert run_to_end(config, splits) == expected, f"Resuming from {checkpoints[index].name} differs."


class _KeepingStorage(Storage):
    def remove(self, name: str) -> None:
        """Keep every checkpoint, so that a test can go back to any of them."""


def run_to_end(config: TrialConfig, splits: Splits, worker: Worker | None = None) -> TrialResult:
    *_, result = run_trial(config, splits, worker or Worker(torch.device("cpu")))
    assert result.finished, result.failure
    return result
