"""The code in a model card."""

import re


def predictor_of_the_card(folder, monkeypatch):
    monkeypatch.chdir(folder)
    (code,) = re.findall(r"```python\n(.*?)```", (folder / "README.md").read_text(), re.DOTALL)
    assert not re.search("(import|from) shiftsweep", code)
    exec(code, scope := {})
    return scope["predict"]
