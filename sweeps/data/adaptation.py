"""The unlabelled rows that training may read: those whose text is in no test split."""

from dataclasses import replace

import numpy as np

from shiftsweep.sweeps.data.corpus import Corpus, Part
from shiftsweep.sweeps.data.splitting import Row


def without_test_texts(corpus: Corpus, row_class: type[Row]) -> list[Part]:
    """Return the other rows of each unlabelled split that has test texts. There may be none."""
    unlabelled = [part for part in corpus.parts if part.split == "unlabelled"]
    tested: set[int] = set()
    for part in corpus.parts if unlabelled else ():
        if part.split == "test" and not part.is_added:  # All of a sweep's trials read the same text.
            tested.update(map(hash, part.example_keys(row_class)))
    reduced = []
    for part in unlabelled if tested else ():
        is_free = np.array([hash(key) not in tested for key in part.example_keys(row_class)])
        if not is_free.all():
            reduced.append(replace(part, rows=part.rows.filter(is_free)))
    return reduced
