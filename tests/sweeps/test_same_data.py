"""A sweep goes on with its stored rows while its files are untouched, however they were prepared."""

import pytest

from shiftsweep.sweeps import InputError
from shiftsweep.sweeps.data import preparing
from shiftsweep.sweeps.data.corpus import Corpus, Part
from shiftsweep.sweeps.data.preparing import as_table
from shiftsweep.sweeps.data.splitting import Row
from shiftsweep.sweeps.planning.planner import draft_plan
from shiftsweep.sweeps.planning.recording import build_manifest
from shiftsweep.sweeps.planning.request import from_file, from_folder
from shiftsweep.sweeps.store.snapshot import save_snapshot
from tests.support.project import DOMAINS

N, P = "negative", "positive"


def record(project, plan, corpus=None):
    """Write the sweep's folder. A `corpus` stands for rows that other rules prepared, and has no digests."""
    manifest = build_manifest(plan, project.file, project.folder, None, {})
    if corpus:
        manifest.data = save_snapshot(project.folder, corpus)
    manifest.write(project.folder)
    return manifest


def plans(project, manifest):
    """The plans of `run` and of `resume`."""
    requests = from_file(project.file, None, {}, None), from_folder(project.folder, None, False, None)
    return [draft_plan(request, manifest) for request in requests]


def test_files_with_their_recorded_digests_are_not_read_again(project, monkeypatch):
    plan = project.plan()
    manifest = record(project, plan)
    (project.root / "films/train.csv").rename(project.root / "moved.csv")
    project.write(domains=DOMAINS | {"films": DOMAINS["films"] | {"train": "moved.csv"}})
    monkeypatch.delattr(preparing, "read_split")
    assert [again.corpus for again in plans(project, manifest)] == [plan.corpus] * 2


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"labels": [P, N]}, "labels changed"),
        ({"domains": DOMAINS | {"hotels": DOMAINS["hotels"] | {"limit": 4}}}, "hotels.test has other rows"),
        (
            {"domains": DOMAINS | {"hotels": DOMAINS["hotels"] | {"label_map": {N: P}}}},
            "hotels.test has other",
        ),
        ({"domains": {name: DOMAINS[name] for name in ("films", "food")}}, "hotels.test was removed"),
    ],
)
def test_other_keys_for_the_same_files_are_refused(project, keys, message):
    manifest = record(project, project.plan())
    project.write(**keys)
    with pytest.raises(InputError, match=message):
        plans(project, manifest)


POLISH = "Świetny film i gorąco polecam każdemu"
# A file that is now read otherwise or refused, the rows that a folder has of it, and how they were read.
STORED = {
    "another code page": (
        f"text,label\n{POLISH},1\ndull,0\n".encode("cp1250"),
        [(POLISH.encode("cp1250").decode("cp1252"), P), ("dull", N)],
        "CSV, Windows-1252, commas",
    ),
    "a common marker": (b"text,label\nfun,1\ndull,0\na,-1\nb,-1\n", [("fun", P), ("dull", N)], "CSV"),
    "a rejected label": (
        b"text,label,answer\nfun,1,accept\ndull,0,reject\n",
        [("fun", P), ("dull", N)],
        "CSV",
    ),
    "a last row taken for totals": (
        b"text,label\nfun,1\ndull,0\nTotal,1\n",
        [("fun", P), ("dull", N)],
        "CSV, totals on line 4 left out",
    ),
}


@pytest.mark.parametrize("case", STORED)
def test_a_folder_without_digests_keeps_its_rows_until_the_file_changes(project, case):
    content, rows, how = STORED[case]
    (file := project.root / "hotels/test.csv").write_text("text,label\nfun,1\n")
    plan = project.plan()
    table = as_table([Row(at, (text,), label) for at, (text, label) in enumerate(rows)])
    parts = [*plan.corpus.parts[:-1], Part("test", "hotels", table, f"2 of 2 usable rows of {file} ({how})")]
    manifest = record(project, plan, stored := Corpus(parts, plan.corpus.classes, []))
    file.write_bytes(content)
    assert [again.corpus for again in plans(project, manifest)] == [stored] * 2

    added = content + content.splitlines(keepends=True)[1]
    for edited in (added, content.replace(b"dull,0", b"dull,1"), content.replace(b"dull", b"slow")):
        file.write_bytes(edited)
        with pytest.raises(InputError, match=r"domains\.hotels\.test"):
            plans(project, manifest)
