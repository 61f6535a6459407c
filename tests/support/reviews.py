"""Generated reviews: one word carries the label, and the others the domain."""

import csv
import random

CUES = {"negative": ["bad", "awful", "dull"], "positive": ["good", "great", "fun"]}
TOPICS = {domain: [f"{domain}{n}" for n in range(12)] for domain in ("films", "food", "hotels")}
VOCABULARY = [word for words in (*CUES.values(), *TOPICS.values()) for word in words]


def reviews(domain, count, seed):
    chance = random.Random(f"{domain} {seed}")
    rows = []
    for index in range(count):
        label = list(CUES)[index % 2]
        words = chance.choices(TOPICS[domain], k=chance.randint(4, 7))
        words.insert(chance.randint(0, len(words)), chance.choice(CUES[label]))
        rows.append((" ".join(words), label))
    return rows


def write_csv(path, rows, header=("text", "label")):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header, *rows])
