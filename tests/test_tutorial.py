"""The tutorial's commands, with a tiny model in place of the one on the hub."""

import re
import shlex
import shutil
from pathlib import Path

import pandas as pd
from typer.testing import CliRunner

from shiftsweep.sweeps.cli.commands import app

ROOT = Path(__file__).parents[1]


def test_the_tutorial_ends_with_a_verdict_and_a_model(tmp_path, tiny, without_ray, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(tiny("bert"), "sentence-transformers/all-MiniLM-L6-v2")
    outputs = {}
    for language, code in re.findall(r"```(\w+)\n(.*?)```", (ROOT / "docs/tutorial.md").read_text(), re.S):
        if language == "csv":
            assert Path("demo/books-test.csv").read_text().startswith(code)
        elif language == "yaml":
            Path("reviews.yaml").write_text(code)
        elif language == "python":
            exec(code, {})
        for line in code.splitlines() if language == "sh" else ():
            arguments = shlex.split(line)[1:]
            result = CliRunner().invoke(app, arguments, catch_exceptions=False)
            assert result.exit_code == 0, result.output
            outputs[arguments[0]] = result.output
    assert "reviews is complete: 6 trials" in outputs["status"]
    assert "The method adversarial" in outputs["confirm"]
    assert len(pd.read_csv("predictions.csv")) == 150
    assert "hotels" in capsys.readouterr().out


def test_the_files_that_the_guides_to_the_code_name_exist():
    for page in ("CONTRIBUTING.md", "docs/architecture.md"):
        for name in re.findall(r"`(\w+(?:/\w+)+(?:\.py|/))`", (ROOT / page).read_text()):
            assert (ROOT / name).exists() or (ROOT / "sweeps" / name).exists(), f"{page} names {name}"


def test_every_link_in_the_manual_has_its_target():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]:
        for link in re.findall(r"\]\((?!http)([^)]+)\)", page.read_text()):
            path, _, anchor = link.partition("#")
            target = page.parent / path if path else page
            assert target.exists(), f"{page.name} links to {link}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
                anchors = [re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings]
                assert anchor in anchors, f"{page.name} links to {link}"
