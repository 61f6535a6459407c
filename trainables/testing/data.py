"""Generated data for each built-in task."""

import random
import re
from typing import Any

CUES = {"negative": ["bad", "awful", "dull"], "positive": ["good", "great", "fun"]}
TOPICS = {domain: [f"{domain}{n}" for n in range(12)] for domain in ("films", "food", "hotels")}
VOCABULARY = [word for words in (*CUES.values(), *TOPICS.values(), ["which"]) for word in words]


def reviews(domain: str, count: int, seed: object) -> list[tuple[str, str]]:
    """Return texts with their labels. One word gives the label away, and the others the domain."""
    rng = random.Random(f"{domain} {seed}")
    rows = []
    for index in range(count):
        label = list(CUES)[index % 2]
        words = rng.choices(TOPICS[domain], k=rng.randint(4, 7))
        words.insert(rng.randint(0, len(words)), rng.choice(CUES[label]))
        rows.append((" ".join(words), label))
    return rows


def tiny_rows(task: str, domain: str, split: str) -> list[dict[str, Any]]:
    """Return a split of a built-in task, in the columns that the task's reader gives."""
    rng = random.Random(f"{domain} {split}")
    rows = []
    for row_id, (text, label) in enumerate(reviews(domain, 48 if split == "train" else 20, split)):
        row: dict[str, Any] = {"row_id": row_id, "text": text}
        if task == "classification":
            row["label"] = label
        elif task == "multiple_choice":  # The answer is the one positive word.
            choices = rng.sample(CUES["negative"], rng.randint(1, 3))
            choices.insert(answer := rng.randint(0, len(choices)), rng.choice(CUES["positive"]))
            row |= {"text": " ".join(rng.choices(TOPICS[domain], k=5)), "context": "", "choices": choices}
            row["answer"] = answer
        elif task == "extractive_qa":  # The answer is the word that gives the label away.
            (cue,) = set(text.split()) & set(CUES[label])
            row |= {"id": str(row_id), "question": "which", "answers": [cue]}
            row |= {"start": text.index(cue), "end": text.index(cue) + len(cue)}
        elif task == "regression":
            row["label"] = 1000.0 + 5 * (label == "positive")
        elif task == "multi_label":  # One word gives both labels, as the tiny model can seldom find two.
            is_strong = CUES[label][0] in text.split()
            row |= {"label": [label, "strong"] if is_strong else [label], "masked": []}
        elif task == "token_classification":  # The entity is the word that gives the label away.
            spans = [match.span() for match in re.finditer(r"\S+", text)]
            ((start, end),) = (span for span in spans if text[slice(*span)] in CUES[label])
            row |= {"starts": [span[0] for span in spans], "ends": [span[1] for span in spans]}
            row["label"] = [{"type": label, "start": start, "end": end}]
        else:  # A domain's words always come in the same order.
            row["text"] = " ".join(TOPICS[domain][rng.randrange(8) :][: rng.randint(4, 7)])
        if split == "unlabelled":
            row = {
                name: row[name] for name in row if name not in ("label", "answer", "answers", "start", "end")
            }
        rows.append(row)
    return rows
