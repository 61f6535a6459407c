"""Which test domains a result answers for."""

from collections.abc import Collection, Sequence


def target_domains(
    test_domains: Sequence[str], sources_of_sweep: Collection[str], own_sources: Collection[str]
) -> list[str]:
    """Return the test domains that no trial was trained on, so that all trials are scored on the same ones.

    Failing that, return those outside `own_sources`, and if every one of them was trained on, all.
    """
    for sources in (sources_of_sweep, own_sources):
        if unseen := [domain for domain in test_domains if domain not in sources]:
            return unseen
    return list(test_domains)
