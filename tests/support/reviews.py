"""Generated reviews: one word carries the label, and the others the domain."""

import csv
import json
import random

from shiftsweep.trainables.testing.data import CUES, TOPICS, VOCABULARY, reviews


def questions(domain, count, seed):
    """For extractive_qa: the answer is the review's one cue."""
    cues = {word for words in CUES.values() for word in words}
    texts = (text for text, _ in reviews(domain, count, seed))
    return [
        {"question": "which", "context": text, "answer": (cues & set(text.split())).pop()} for text in texts
    ]


def choice_questions(domain, count, seed):
    """For multiple_choice: the answer is the one positive word among two to four."""
    chance = random.Random(f"{domain} {seed}")
    records = []
    for _ in range(count):
        choices = chance.sample(CUES["negative"], chance.randint(1, 3))
        choices.insert(answer := chance.randint(0, len(choices)), chance.choice(CUES["positive"]))
        stem = " ".join(chance.choices(TOPICS[domain], k=5))
        records.append({"question": stem, "choices": choices, "label": "ABCD"[answer]})
    return records


def chants(domain, count, seed):
    """For language_model: a domain's words always come in the same order.

    There are few such texts, so the seeds "validation" and "test" each have some to themselves.
    """
    chance = random.Random(f"{domain} {seed}")
    owners = {(1, 6): "validation", (2, 8): "validation", (4, 8): "validation", (5, 11): "validation"}
    owners |= {(0, 5): "test", (2, 6): "test", (3, 10): "test", (6, 11): "test"}
    own = seed if seed in owners.values() else None
    spans = [(start, min(start + length, 12)) for start in range(8) for length in range(4, 8)]
    spans = [span for span in spans if owners.get(span) == own]
    return [{"text": " ".join(TOPICS[domain][start:end])} for start, end in chance.choices(spans, k=count)]


def ratings(domain, count, seed):
    """For regression. The targets are far from zero, so that a model must standardise them."""
    return [
        {"text": text, "score": 1000.5 + 5 * (label == "positive")}
        for text, label in reviews(domain, count, seed)
    ]


def tickets(domain, count, seed):
    """For multi_label: the review's label, and `question` where it ends in "which"."""
    return [
        {"text": text + " which" * (index % 3 == 0), "labels": [label, *["question"] * (index % 3 == 0)]}
        for index, (text, label) in enumerate(reviews(domain, count, seed))
    ]


def tagged(domain, count, seed):
    """For token_classification: the entity is the review's cue, with a "which" that may follow it."""
    records = []
    for index, (text, label) in enumerate(reviews(domain, count, seed)):
        pairs = []
        for word in text.split():
            is_cue = word in CUES[label]
            pairs.append((word, f"B-{label}" if is_cue else "O"))
            if is_cue and label == "positive" and index % 3 == 0:
                pairs.append(("which", "I-positive"))
        records.append({"tokens": [word for word, _ in pairs], "tags": [tag for _, tag in pairs]})
    return records


RECORDS = {
    "extractive_qa": questions,
    "multiple_choice": choice_questions,
    "language_model": chants,
    "regression": ratings,
    "multi_label": tickets,
    "token_classification": tagged,
}


def write_jsonl(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))


def write_csv(path, rows, header=("text", "label")):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header, *rows])


def write_vectors(folder):
    """A GloVe file in which the words of food lie between those of films and of hotels."""
    chance = random.Random(0)
    places = {word: at for at, words in enumerate(TOPICS.values()) for word in words}
    lines = (
        f"{word} 2 {places.get(word, 1) - 1} {chance.gauss(0, 1):.3f} {chance.gauss(0, 1):.3f}\n"
        for word in VOCABULARY
    )
    (folder / "vectors.txt").write_text("".join(lines))
    return folder / "vectors.txt"
