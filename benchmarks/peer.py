"""A sweep as people write it: Ray Tune, the Transformers Trainer and Ray's MLflow callback.

Usage: peer.py default|tuned FOLDER. The folder's `workload.json` has the examples already tokenised, which
spares the peer some work. This is stock Ray, which asks the clouds' metadata addresses where it is.
"""

import json
import os
import sys
from pathlib import Path

from ray import tune
from ray.air.integrations.mlflow import MLflowLoggerCallback

HEADS = {
    "classification": "AutoModelForSequenceClassification",
    "extractive_qa": "AutoModelForQuestionAnswering",
    "language_model": "AutoModelForCausalLM",
}


def trial(config, workload, is_tuned):
    import torch
    import transformers as hf

    class TrialResult(hf.TrainerCallback):
        def on_evaluate(self, args, state, control, metrics, **_):
            self.metrics = metrics

        def on_save(self, args, state, control, **_):
            folder = Path(args.output_dir, f"checkpoint-{state.global_step}")
            tune.report(self.metrics, checkpoint=tune.Checkpoint.from_directory(folder))

    def accuracy(found):
        return {"accuracy": (found.predictions.argmax(axis=1) == found.label_ids).mean()}

    task, folder = workload["task"], workload["model"]
    tokenizer, head = hf.AutoTokenizer.from_pretrained(folder), getattr(hf, HEADS[task])
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    hf.set_seed(workload["seed"])
    has_weights = any(Path(folder).glob("*.safetensors"))
    model = (
        head.from_pretrained(folder)
        if has_weights
        else head.from_config(hf.AutoConfig.from_pretrained(folder))
    )
    best_settings = {
        "bf16": torch.cpu._is_avx512_bf16_supported(),
        "train_sampling_strategy": "group_by_length",
        "per_device_eval_batch_size": 2 * config["batch_size"],
        "save_only_model": True,
    }
    arguments = hf.TrainingArguments(
        output_dir="trainer",
        learning_rate=config["learning_rate"],
        per_device_train_batch_size=config["batch_size"],
        num_train_epochs=1,
        warmup_steps=0.1,
        weight_decay=0.01,
        eval_strategy="epoch",
        save_strategy="epoch",
        report_to="none",
        disable_tqdm=True,
        use_cpu=True,
        seed=workload["seed"],
        **best_settings if is_tuned else {},
    )
    validation = workload["validation"]
    hf.Trainer(
        model,
        arguments,
        hf.DataCollatorForSeq2Seq(tokenizer) if task == "language_model" else None,
        workload["train"],
        sorted(validation, key=lambda row: len(row["input_ids"])) if is_tuned else validation,
        processing_class=tokenizer,
        compute_metrics=accuracy if task == "classification" else None,
        callbacks=[TrialResult()],
    ).train()


def main(kind, folder):
    workload, is_tuned = json.loads(Path(folder, "workload.json").read_text()), kind == "tuned"
    os.environ.update(RAY_USAGE_STATS_ENABLED="0", MLFLOW_DISABLE_TELEMETRY="true")
    results = tune.Tuner(
        tune.with_parameters(trial, workload=workload, is_tuned=is_tuned),
        param_space={name: tune.grid_search(values) for name, values in workload["grid"].items()},
        tune_config=tune.TuneConfig(reuse_actors=is_tuned),
        run_config=tune.RunConfig(
            storage_path=f"{folder}/{kind}",
            verbose=0,
            callbacks=[MLflowLoggerCallback(f"sqlite:///{folder}/{kind}.db", experiment_name=kind)],
        ),
    ).fit()
    assert not results.errors
    frame = results.get_dataframe()
    best = frame.eval_accuracy.max() if "eval_accuracy" in frame else frame.eval_loss.min()
    Path(folder, f"{kind}.txt").write_text(str(best))


if __name__ == "__main__":
    main(*sys.argv[1:])
