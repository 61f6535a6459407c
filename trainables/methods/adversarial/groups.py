"""What the discriminator tells apart: the domains, or the user's groups of them."""

from collections.abc import Mapping, Sequence

from shiftsweep.infra.errors import InputError, listed
from shiftsweep.infra.names import domains_named, fold
from shiftsweep.trainables.methods.base import Context


def group_of_each_domain(groups: Mapping[str, Sequence[str]], context: Context) -> list[str]:
    """A domain that is in no group is a group of its own."""
    group_of: dict[str, str] = {}
    for group, names in groups.items():
        for domain in (domain for name in names for domain in domains_named(name, context.sweep_domains)):
            if group_of.setdefault(domain, group) != group:
                raise InputError(
                    f"{domain} is in the groups {group_of[domain]} and {group}. Remove it from one."
                )
    drawn = [source for source, share in zip(context.sources, context.source_shares, strict=True) if share]
    if len(found := {group_of.get(domain, domain) for domain in (*drawn, *context.unlabelled)}) < 2:
        raise InputError(
            f"the adversary needs two domains to tell apart, but a fit has only {listed(found)}. "
            "Add a source, name a domain under `adversarial.unlabelled`, or split a group."
        )
    return [group_of.get(domain, domain) for domain in context.domains]


def class_weights(
    alpha: float | Sequence[float] | Mapping[str, float] | None, group_of: Sequence[str], context: Context
) -> list[float]:
    """The focal weight of each group, in the order of their first domains."""
    groups = list(dict.fromkeys(group_of))
    if isinstance(alpha, Mapping):
        by_name = {fold(name): weight for name, weight in alpha.items()}
        if missing := [group for group in groups if fold(group) not in by_name]:
            raise InputError(
                f"focal_alpha has no weight for {listed(missing)}. Give one to each of {listed(groups)}."
            )
        weights = [by_name[fold(group)] for group in groups]
    elif isinstance(alpha, Sequence):
        if len(weights := list(alpha)) != len(groups):
            raise InputError(f"focal_alpha has {len(alpha)} weights. Give one to each of {listed(groups)}.")
    elif not alpha:  # published work writes 0 for no weights
        weights = [1.0] * len(groups)
    else:
        sizes = list(zip(group_of, context.source_sizes, strict=False))
        largest = max(groups, key=lambda group: sum(size for own, size in sizes if own == group))
        weights = [alpha if group == largest else 1 - alpha for group in groups]
    if min(weights) < 0:
        raise InputError(f"focal_alpha is {alpha}, which gives a weight below 0. Use numbers from 0 to 1.")
    return weights
