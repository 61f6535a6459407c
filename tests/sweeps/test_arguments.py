"""Arguments of a wrong type, for every public function."""

import inspect
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import shiftsweep
from shiftsweep import InputError
from shiftsweep.sweeps import api
from shiftsweep.sweeps.api.arguments import AnyPath, checked


@pytest.mark.parametrize("name", api.__all__)
def test_every_argument_of_a_wrong_type_is_named(name):
    function = getattr(shiftsweep, name)
    parameters = inspect.signature(function).parameters.values()
    required = {p.name: "x" for p in parameters if p.default is p.empty and p.kind is not p.VAR_POSITIONAL}
    for parameter in parameters:
        is_starred = parameter.kind is parameter.VAR_POSITIONAL
        positional, named = ([object()], {}) if is_starred else ([], {parameter.name: object()})
        with pytest.raises(InputError, match=rf"The argument `{parameter.name}(\[0\])?` is of type object"):
            function(*positional, **required | named)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: shiftsweep.run(3), "`file` is 3, but must be a string, a path or a dictionary."),
        (lambda: shiftsweep.run(pd.DataFrame()), "`file` is of type DataFrame"),
        (lambda: shiftsweep.run("a", quiet="no"), "`quiet` is 'no', but must be True or False."),
        (lambda: shiftsweep.run("a", overrides=["keep=1"]), "`overrides` is ['keep=1'], but must be a dict"),
        (lambda: shiftsweep.run("a", overrides={1: 2}), "has the key 1, but each key must be a string."),
        (lambda: shiftsweep.resume("a", trials=True), "`trials` is True, but must be a whole number or None"),
        (lambda: shiftsweep.resume("a", trials=2.5), "`trials` is 2.5"),
        (lambda: shiftsweep.estimate("a", slices="length"), "`slices` is 'length', but must be a list."),
        (lambda: shiftsweep.estimate("a", slices=pd.DataFrame()), "`slices` is of type DataFrame"),
        (lambda: shiftsweep.estimate("a", rules={"long": 3}), "`rules['long']` is 3"),
        (lambda: shiftsweep.calibration([0.5]), "must be a string, a path, a DataFrame or a Dataset."),
        (lambda: shiftsweep.predict("model", ["fine", 3]), "`rows` has 3 at position 1"),
        (lambda: shiftsweep.predict("model", {"text": ["fine"]}), "`rows` is of type dict"),
        (lambda: shiftsweep.predict("model"), "either as the argument `rows` or as `file`"),
        (lambda: shiftsweep.similarity(["fine"], b"dull"), "`b` is b'dull'"),
    ],
)
def test_the_message_has_the_argument_its_value_and_the_rule(call, message):
    with pytest.raises(InputError, match=re.escape(message)):
        call()


def test_numpy_values_arrive_as_plain_ones():
    @checked
    def function(path: AnyPath, *numbers: int, share: float, among: Sequence[int], by: Mapping[str, bool]):
        return path, numbers, share, among, by

    got = function(Path("a"), np.int64(1), share=np.float32(0.5), among=pd.Index([2]), by={"b": np.True_})
    assert repr(got) == repr((Path("a"), (1,), 0.5, [2], {"b": True}))
    with pytest.raises(TypeError, match=r"function\(\) missing a required argument: 'path'"):
        function()
