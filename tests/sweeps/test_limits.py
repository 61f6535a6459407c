"""What is beyond a limit is refused in little memory, and no name leads out of the sweep's folder."""

import gzip
import json
import subprocess
import sys
import zipfile

import pytest

from shiftsweep.infra.tables import limits
from shiftsweep.sweeps import InputError
from shiftsweep.sweeps.planning.request import from_file
from tests.support.project import DOMAINS
from tests.support.reviews import reviews, write_csv
from tests.support.trials import Trial

CAPPED = """
import json, resource, sys
from pathlib import Path
resource.setrlimit(resource.RLIMIT_AS, (2 * 10**9, 2 * 10**9))
from shiftsweep.infra.errors import InputError
from shiftsweep.infra.tables import read_table
from shiftsweep.sweeps.config.parsing import read_sweep_file
messages = {}
for path in Path(sys.argv[1]).iterdir():
    try:
        read_sweep_file(path, {}) if path.suffix == ".yaml" else read_table(path, ["text"]).cells("text")
    except InputError as error:
        messages[path.name] = str(error)
print(json.dumps(messages))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap")
def test_files_beyond_a_limit_are_refused_under_a_cap_of_2_gb(tmp_path):
    long = b"a" * (limits.CELL_CHARACTERS + 1)
    aliases = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12))
    beyond = {
        "cell.csv": (b"text,label\n" + long + b",1\n", "limit of 10,000,000 characters"),
        "cell.txt": (long, "limit of 10,000,000 characters"),
        "deep.json": (b"[" * 100_000, "limit of 100 levels"),
        "large.csv.gz": (gzip.compress(b"a\n" * 2**19) * 3000, "more than 1,024 MiB"),
        "aliases.yaml": (aliases.encode(), "limit of 100,000 values"),
        "deep.yaml": (b"a: " + b"[" * 40 + b"]" * 40, "30 levels"),
        "large.yaml": (b"#" * 1_000_001, "over 1,000,000 bytes"),
    }
    for name, (content, _) in beyond.items():
        (tmp_path / name).write_bytes(content)
    with zipfile.ZipFile(tmp_path / "large.xlsx", "w") as book:
        book.writestr("xl/sharedStrings.xml", "")
        book.filelist[0].file_size = 3 * 2**30  # as its directory would say
    done = subprocess.run([sys.executable, "-c", CAPPED, tmp_path], capture_output=True, check=True)
    messages = json.loads(done.stdout)
    for name, (_, rule) in (beyond | {"large.xlsx": (None, "more than 1,024 MiB")}).items():
        assert rule in messages[name]


@pytest.mark.parametrize("name", ["..", "../out", "/tmp/out", "a/../../out", "..\\out", ". ."])
def test_a_sweeps_name_is_no_path(tmp_path, name):
    (file := tmp_path / "sweep.yaml").write_text(
        f"name: '{name}'\nmodel: m\ndomains: {{a: {{train: a.csv}}}}"
    )
    with pytest.raises(InputError, match=r"line 1: name .* names a folder"):
        from_file(file, None, {}, None)


def test_a_domains_name_leads_nowhere(project, tmp_path):
    out = "../../../../../out"
    rows = [(*row, f"/../{out}") for row in reviews("food", 4, 0)]
    write_csv(project.root / "x.csv", rows, ("text", "label", "kind"))
    domains = dict.fromkeys((out, str(tmp_path / "out")), DOMAINS["hotels"])
    domains |= {"films": DOMAINS["films"], "x": {"test": "x.csv", "domain_column": "kind"}}
    trial = Trial(project, {"epochs": 1}, domains=domains)
    before = set(tmp_path.rglob("*"))
    trial.run()
    made = {path for path in set(tmp_path.rglob("*")) - before if path.is_file()}
    assert all(path.is_relative_to(trial.folder) for path in made)
    assert len([path for path in made if path.parent == trial.folder / "predictions" / "test"]) == 3
