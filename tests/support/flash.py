"""A CPU stand-in for CUDA's flash-attention operator, which asserts the rules that the real kernel has."""

import torch

_library = torch.library.Library("aten", "IMPL")


def _attend(query, key, value, bounds, dropout, causal, seed, scale, left, right):
    indices = torch.arange(len(query))
    sequences, behind = torch.searchsorted(bounds, indices, right=True), indices[:, None] - indices
    is_seen = sequences[:, None] == sequences
    is_seen &= behind >= (0 if causal else -len(query) if right is None else -right)
    is_seen &= behind <= (len(query) if left is None else left)
    query, key, value = (tensor.transpose(0, 1).float() for tensor in (query, key, value))
    weights = (scale * query @ key.mT).masked_fill(~is_seen, -torch.inf).softmax(dim=-1)
    if dropout:
        draws = torch.rand(weights.shape, generator=torch.Generator().manual_seed(int(seed)))
        weights = weights * (draws >= dropout) / (1 - dropout)
    return weights, query, key, value


def _check(tensors, bounds, longest):
    query = tensors[0]
    assert query.dtype in (torch.bfloat16, torch.float16)
    assert all(tensor.dtype == query.dtype and tensor.shape == query.shape for tensor in tensors)
    assert query.ndim == 3
    assert query.shape[2] % 8 == 0
    assert bounds.dtype == torch.int32
    assert bounds.is_contiguous()
    assert (bounds[0], bounds[-1]) == (0, len(query)), "a token outside the bounds gets NaN gradients"
    assert 0 < bounds.diff().min() <= bounds.diff().max() <= longest


def _forward(
    query, key, value, bounds, key_bounds, longest, _longest_key, dropout, causal, _debug, **options
):
    _check([query, key, value], bounds, longest)
    assert torch.equal(bounds, key_bounds)
    assert all(tensor.stride(-1) == 1 for tensor in (query, key, value))
    seed = torch.randint(2**31, ()) if dropout else torch.tensor(0)
    with torch.autocast("cpu", enabled=False):
        weights, *_, values = _attend(query, key, value, bounds, dropout, causal, seed, *_shape(options))
        output = (weights @ values).transpose(0, 1).to(query.dtype).contiguous()
    return output, torch.zeros(query.shape[1], len(query)), seed, torch.zeros(()), torch.zeros(0)


def _backward(
    gradient, query, key, value, _out, _sums, bounds, _b, longest, _l, dropout, causal, seed, _u, **options
):
    _check([query, key, value, gradient], bounds, longest)
    with torch.autocast("cpu", enabled=False):
        kept, queries, keys, values = _attend(
            query, key, value, bounds, dropout, causal, seed, *_shape(options)
        )
        whole = _attend(query, key, value, bounds, 0, causal, seed, *_shape(options))[0]
        above = gradient.transpose(0, 1).float()
        by_weight = kept * (above @ values.mT)
        by_score = options["scale"] * (by_weight - whole * by_weight.sum(dim=-1, keepdim=True))
        gradients = by_score @ keys, by_score.mT @ queries, kept.mT @ above
    return tuple(each.transpose(0, 1).to(query.dtype).contiguous() for each in gradients)


def _shape(options):
    return options["scale"], options.get("window_size_left"), options.get("window_size_right")


_library.impl("_flash_attention_forward", _forward, "CPU")
_library.impl("_flash_attention_backward", _backward, "CPU")
