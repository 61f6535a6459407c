"""The adversary's best response, and its running form. Names end in their shape: K topics."""

import torch


def best_response(losses_K: torch.Tensor, shares_K: torch.Tensor, alpha: float) -> torch.Tensor:
    """q/p for the q <= p/alpha with the highest loss. The shares p sum to 1. Ties go by position."""
    order_K = losses_K.argsort(descending=True, stable=True)
    ranked_K = shares_K[order_K]
    room_K = alpha - (ranked_K.cumsum(dim=0) - ranked_K)
    weights_K = (room_K / ranked_K).nan_to_num(0).clamp(0, 1) / alpha
    return torch.empty_like(weights_K).scatter(0, order_K, weights_K)


class OnlineWeights(torch.nn.Module):
    def __init__(
        self,
        shares_K: torch.Tensor,
        baselines_K: torch.Tensor,
        *,
        alpha: float,
        floor: float,
        history_rate: float,
        smoothing: float,
    ) -> None:
        super().__init__()
        self._alpha, self._floor, self._rate, self._smoothing = alpha, floor, history_rate, smoothing
        self.shares_K = torch.nn.Buffer(shares_K.double())
        self.baselines_K = torch.nn.Buffer(baselines_K.double())
        self.history_K = torch.nn.Buffer(torch.zeros_like(self.shares_K))
        self.batches_K = torch.nn.Buffer(torch.zeros_like(self.shares_K))  # that had the topic
        self.weights_K = torch.nn.Buffer(torch.ones_like(self.shares_K))

    def update(self, losses_K: torch.Tensor, present_K: torch.Tensor) -> None:
        self.batches_K.add_(present_K)
        # A history starts at its first value. Without a rate it is the mean of them all.
        mean_rate_K = 1 / self.batches_K.clamp(min=1)
        rate_K = mean_rate_K.where(self.batches_K <= 1, self._rate) if self._rate else mean_rate_K
        self.history_K.lerp_(losses_K.double(), rate_K * present_K)

        # A topic waits at weight 1 until it is seen, so that a rare one does not hold up the others.
        seen_K = self.batches_K > 0
        shares_K = self.shares_K * seen_K
        response_K = best_response(self.history_K - self.baselines_K, shares_K / shares_K.sum(), self._alpha)
        self.weights_K.lerp_(response_K.clamp(min=self._floor).where(seen_K, 1), 1 - self._smoothing)
