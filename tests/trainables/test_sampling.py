from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from shiftsweep.trainables.batches import BatchOrder
from shiftsweep.trainables.settings import TrainingSettings
from shiftsweep.trainables.update import learning_rate_at

SIZES = st.lists(st.integers(1, 40), min_size=1, max_size=4)


def epoch(order, number):
    steps = range(number * order.steps_per_epoch, (number + 1) * order.steps_per_epoch)
    return [tuple(pair) for step in steps for pair in order.batch(step)]


@given(SIZES, st.integers(1, 9), st.integers(0, 3))
def test_by_default_an_epoch_draws_each_row_once(sizes, batch_size, number):
    every_row = [(source, row) for source, size in enumerate(sizes) for row in range(size)]
    assert sorted(epoch(BatchOrder(sizes, None, batch_size, seed=0), number)) == every_row


@given(SIZES, st.data())
def test_a_mixture_meets_its_shares_and_repeats_rows_evenly(sizes, data):
    shares = [data.draw(st.floats(0.05, 1)) for _ in sizes]
    drawn = Counter(epoch(BatchOrder(sizes, shares, 8, seed=0), 0))
    assert drawn.total() == sum(sizes)
    for source, size in enumerate(sizes):
        counts = [drawn[source, row] for row in range(size)]
        assert sum(counts) == pytest.approx(sum(sizes) * shares[source] / sum(shares), abs=1)
        assert max(counts) - min(counts) <= 1


def test_rows_left_out_of_one_epoch_come_in_the_next():
    order = BatchOrder([30, 10], [0.375, 0.625], 8, seed=0)
    assert len({row for source, row in epoch(order, 0) + epoch(order, 1) if source == 0}) == 30


@pytest.mark.parametrize(
    ("schedule", "rates"),
    [
        ("linear", [0.1, 1, 1, 0.5, 1 / 90]),
        ("cosine", [0.1, 1, 1, 0.5, 0.000305]),
        ("constant", [0.1, 1, 1, 1, 1]),
    ],
)
def test_schedules_warm_up_for_a_tenth(schedule, rates):
    settings = TrainingSettings(learning_rate=1, schedule=schedule)
    found = [learning_rate_at(step, 100, settings) for step in (0, 9, 10, 55, 99)]
    assert found == pytest.approx(rates, abs=1e-6)
