"""A sweep's data, prepared without a model."""

import json
import re

import pytest
from ruamel.yaml import YAML

from shiftsweep.sweeps import InputError
from shiftsweep.sweeps.data import preparing
from shiftsweep.sweeps.planning.request import from_file
from shiftsweep.sweeps.tasks.registry import find_task


def prepared(folder, domains, labels=None, task="classification", **options):
    keys = {"task": task, "model": "m", "labels": labels, "domains": domains}
    (file := folder / "sweep.yaml").write_text(json.dumps(keys, default=str))
    request = from_file(file, None, {}, None)
    return preparing.prepare_corpus(request.document, request.spec, folder, find_task(task), None, **options)


def column(corpus, name, part=None):
    """Return a column of the named part, or of all parts in the order of the file's rows."""
    rows = [row for each in corpus.parts if part in (None, each.name) for row in each.rows.to_pylist()]
    return [row[name] for row in sorted(rows, key=lambda row: row["row_id"])]


def refusal(folder, domains, labels=None, task="classification"):
    with pytest.raises(InputError) as caught:
        prepared(folder, domains, labels, task)
    return str(caught.value)


def advice(message):
    """Return each key and value that a message quotes as YAML, so that a test can follow it."""
    return [YAML(typ="safe").load(quoted) for quoted in re.findall(r"`(\w+: [^`]+)`", message)]
