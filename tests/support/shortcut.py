"""Reviews with a planted word. Its link to the label differs by source, and is reversed on the target."""

import random

from tests.support.reviews import CUES, write_csv


def plant_shortcut(root):
    for domain, split, count, agreement in (
        ("films", "train", 720, 0.98),
        ("food", "train", 180, 0.5),
        ("hotels", "test", 200, 0.05),
    ):
        write_csv(root / domain / f"{split}.csv", _planted(domain, count, agreement))


def _planted(domain, count, agreement):
    """The cue is right for 80% of the rows, and the planted word for the share `agreement`."""
    chance, rows = random.Random(f"{domain} {count}"), []
    for at in range(count):
        cue, word = ((at + (chance.random() > share)) % 2 for share in (0.8, agreement))
        # The last word is unknown to the model. It keeps the texts distinct, so that none counts as leaked.
        rows.append((f"{list(CUES.values())[cue][0]} hotels{word} {domain}row{at}", list(CUES)[at % 2]))
    return rows
