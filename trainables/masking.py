"""Hiding tokens at random, as noise on a student's input or for masked language modelling."""

import numpy as np
from numpy.typing import NDArray
from transformers import PreTrainedTokenizerBase

from shiftsweep.infra.errors import InputError

Tokens = NDArray[np.int32]


class Masker:
    """Chooses a share of a text's tokens. Special tokens are never chosen."""

    def __init__(self, tokenizer: PreTrainedTokenizerBase, share: float) -> None:
        self._share, self._vocabulary = share, len(tokenizer)
        self._special = np.array(tokenizer.all_special_ids)
        # A decoder has no mask token.
        stand_ins = (tokenizer.mask_token_id, tokenizer.unk_token_id, tokenizer.pad_token_id)
        known = [token for token in stand_ins if token is not None]
        if not known:
            raise InputError("The model's tokeniser has no token to hide others with. Set its `mask_token`.")
        self._mask = known[0]

    def hide(self, tokens: Tokens, rng: np.random.Generator) -> Tokens:
        """Return a copy in which the chosen tokens are masks."""
        is_chosen = (rng.random(len(tokens)) < self._share) & ~np.isin(tokens, self._special)
        return np.where(is_chosen, self._mask, tokens).astype(np.int32)

    def corrupt(self, tokens: Tokens, rng: np.random.Generator) -> tuple[Tokens, NDArray[np.int64]]:
        """Return a corrupted copy and the positions to predict, of which there is one if there can be.

        As in BERT, 80% of those tokens become masks, 10% become random tokens and 10% stay.
        """
        candidates = np.flatnonzero(~np.isin(tokens, self._special))
        positions = np.sort(rng.permutation(candidates)[: max(1, round(self._share * len(candidates)))])
        draws = rng.random(len(positions))
        corrupted = tokens.copy()
        corrupted[positions[draws < 0.8]] = self._mask
        corrupted[positions[draws >= 0.9]] = rng.integers(self._vocabulary, size=(draws >= 0.9).sum())
        return corrupted, positions
