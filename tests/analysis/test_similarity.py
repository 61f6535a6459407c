import gzip
from itertools import product

import numpy as np
import pytest
from scipy import stats
from scipy.spatial.distance import jensenshannon

from shiftsweep import sweeps
from shiftsweep.analysis.embedding import Embedding
from shiftsweep.analysis.similarity import measures
from shiftsweep.analysis.similarity.correlation import correlation, correlations
from shiftsweep.infra.word_vectors import read_vectors
from shiftsweep.sweeps import InputError
from tests.support.reference import oracle
from tests.support.reviews import questions, reviews, write_csv, write_jsonl, write_vectors

GLOVE = "the 0.5 -1\ncafé 2e-1 3\nthe end 9 9\nthe 7 7\n"
BINARY = b"2 2\n" + b"".join(
    f"{word} ".encode() + np.array(vector, "<f4").tobytes() + b"\n"
    for word, vector in (("the", [0.5, -1]), ("café", [0.2, 3]))
)
FORMS = {
    "glove.txt": GLOVE.encode(),
    "windows.txt": ("\ufeff" + GLOVE + "\n").replace("\n", " \r\n").encode(),
    "word2vec.vec": f"4 2\n{GLOVE}".encode(),
    "word2vec.bin": BINARY,
    "word2vec.bin.gz": gzip.compress(BINARY),
}


def cloud(size, shift, seed):
    vectors = np.random.default_rng(seed).normal(size=(size, 8)) + np.r_[2, shift, np.zeros(6)]
    return (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype(np.float32)


@pytest.mark.parametrize("name", FORMS)
def test_every_form_of_word_vectors_reads_alike(tmp_path, name):
    (tmp_path / name).write_bytes(FORMS[name])
    found = read_vectors(tmp_path / name, ["the", "café", "absent"])
    assert found.keys() == {"the", "café"}
    assert [*found["the"], *found["café"]] == pytest.approx([0.5, -1, 0.2, 3])


@pytest.mark.parametrize(
    "content", [BINARY[:-5], b"text,label\nthe,1\n", b"a 1 2\nthe 1\n", b"", b"PK\x03\x04\0"]
)
def test_what_is_no_file_of_vectors_is_refused(tmp_path, content):
    (tmp_path / "a.txt").write_bytes(content)
    with pytest.raises(InputError, match="does not read as word vectors"):
        read_vectors(tmp_path / "a.txt", ["the"])


def test_an_encoders_vectors_do_not_depend_on_padding_and_are_cached(tiny, monkeypatch):
    texts = [text for text, _ in reviews("films", 20, 0)]
    embed = Embedding(str(tiny("bert")))
    vectors = embed(texts)
    assert vectors[:3] == pytest.approx(np.vstack([embed([text]) for text in texts[:3]]), abs=1e-5)
    assert np.linalg.norm(vectors, axis=1) == pytest.approx(1)
    monkeypatch.setattr(Embedding, "_embed", lambda *_: pytest.fail("It was not cached."))
    assert (Embedding(str(tiny("bert")))(texts) == vectors).all()


def test_mauves_curve_matches_the_reference_and_gives_equal_sets_1():
    reference = oracle("mauve_from_histograms")
    for case in reference["cases"]:
        expected = 1 if "do_not_use_as_expected" in case else case["mauve"]
        found = measures.mauve_of(np.array([case["p"]]), np.array([case["q"]]))[0]
        assert found == pytest.approx(expected, abs=reference["atol"])


def test_the_pairwise_forms_are_scipys():
    a, b = cloud(3, 0, 0).astype(float), cloud(4, 1, 1).astype(float)
    found = measures.pairwise(a, b)
    assert found["pairwise_wasserstein"][1, 2] == pytest.approx(stats.wasserstein_distance(a[1], b[2]))
    assert found["pairwise_jsd"][1, 2] == pytest.approx(jensenshannon(a[1].clip(0), b[2].clip(0)))


def test_sliced_wasserstein_in_one_dimension_is_scipys():
    a, b = (np.random.default_rng(size).normal(size=(size, 1)) for size in (20, 33))
    found = measures.compare(a.astype(np.float32), b.astype(np.float32), 0)["wasserstein"]["value"]
    assert found == pytest.approx(stats.wasserstein_distance(a[:, 0], b[:, 0]))


def test_set_measures_order_shifts_and_their_intervals_span_other_samples():
    base = cloud(250, 0, 0)
    same, near, far = (measures.compare(base, cloud(250, shift, 1), 100) for shift in (0, 1, 3))
    others = [
        measures.compare(cloud(250, 0, seed), cloud(250, 1, seed + 50), 0, seed) for seed in range(2, 10)
    ]
    for name, alike in measures.SET_LEVEL.items():
        values = [each[name]["value"] for each in (same, near, far)]
        assert values == sorted(values, reverse=alike)
        spread = np.std([each[name]["value"] for each in others], ddof=1)
        assert 2 * spread < near[name]["high"] - near[name]["low"] < 12 * spread, name
    itself = {name: each["value"] for name, each in measures.compare(base, base, 0).items()}
    assert [itself[name] for name in measures.SET_LEVEL] == pytest.approx([1, 1, 0, 0], abs=1e-6)


def test_correlations_match_the_48_published_pairs():
    reference = oracle("pokharel_correlations")
    names = reference["correlation_order"]
    pairs = [
        {
            "sweep": "a",
            "source": str(at),
            "target": f"{at}/{place}",
            "score": row[0],
            "similarity": dict(zip(names, row[1:], strict=True)),
        }
        for at, group in enumerate(reference["groups"])
        for place, row in enumerate(group["rows"])
    ]
    found = correlations(pairs, higher_is_better=True)
    for own, group in zip(found["by_source"].values(), reference["groups"], strict=True):
        for ours, theirs in (("pearson", "pearson"), ("kendall", "kendall_tau_b")):
            assert [own[name][ours] for name in names] == pytest.approx(group[theirs], abs=reference["atol"])
    assert [found["consistency"][name]["kendall"]["right_sign"] for name in names] == [8, 7, 10, 6]


def test_permutation_p_values():
    assert correlation([1, 2, 3], [1, 2, 4])["kendall_p"] == pytest.approx(1 / 3)
    assert correlation([1, 2, 3], [1, 1, 1]) == dict.fromkeys(
        ["kendall", "pearson", "kendall_p", "pearson_p"]
    ) | {"n": 3}
    x, noise = np.random.default_rng(0).normal(size=(2, 30))
    found = correlation(x.tolist(), (0.2 * x + noise).tolist())
    assert found["kendall_p"] == pytest.approx(stats.kendalltau(x, 0.2 * x + noise).pvalue, abs=0.03)
    assert found["pearson_p"] == pytest.approx(stats.pearsonr(x, 0.2 * x + noise).pvalue, abs=0.03)


def test_few_texts_give_a_warning_and_the_other_measures(tmp_path):
    write_csv(tmp_path / "a.csv", [*reviews("films", 30, 0), ("???", "")], ("message", "label"))
    write_csv(tmp_path / "b.csv", reviews("food", 30, 0), ("message", "label"))
    files, vectors = (tmp_path / "a.csv", tmp_path / "b.csv"), write_vectors(tmp_path)
    found = sweeps.similarity(*files, embedding=vectors, column="Message")
    assert [name for name, each in found["metrics"].items() if each["value"] is None] == ["mauve"]
    assert found["texts"] == [30, 30]
    assert "no known word: 1" in found["warnings"][0]
    assert "MAUVE is erratic" in found["warnings"][1]
    assert sweeps.similarity(*files, embedding=vectors, column="message", samples=20)["texts"][1] == 20
    with pytest.raises(InputError, match="Name it with --column"):
        sweeps.similarity(*files, embedding=vectors)

    write_jsonl(tmp_path / "qa.jsonl", questions("films", 30, 0))
    qa = sweeps.similarity(*[tmp_path / "qa.jsonl"] * 2, embedding=vectors, task="extractive_qa")
    assert qa["metrics"]["cosine"]["value"] == pytest.approx(1)


def test_the_adjusted_correlation_ignores_hard_targets_and_good_sources():
    chance = np.random.default_rng(0)
    hardness, quality = chance.normal(size=8), chance.normal(size=6)

    def correlated(effect_of_distance):
        pairs = []
        for source, target in product(range(6), range(8)):
            own = chance.normal()
            score = quality[source] - 3 * hardness[target] + effect_of_distance * own + chance.normal() / 3
            names = {"sweep": "a", "source": f"s{source}", "target": f"t{target}", "in_domain": False}
            pairs.append(names | {"score": score, "similarity": {"jsd": 3 * hardness[target] + own}})
        return correlations(pairs, higher_is_better=True)

    idle, real = correlated(0), correlated(-1)
    assert idle["pooled"]["jsd"]["pearson"] < -0.7
    assert idle["adjusted"]["jsd"]["low"] < 0 < idle["adjusted"]["jsd"]["high"]
    assert idle["target_consistency"]["jsd"]["kendall"]["low"] < 0
    assert real["adjusted"]["jsd"]["high"] < -0.5
    assert real["target_consistency"]["jsd"]["kendall"]["low"] > 0
    assert real["by_target"]["t0"]["jsd"]["n"] == 6
    assert real["adjusted"]["mauve"] == {"n": 0, "pearson": None, "low": None, "high": None}
