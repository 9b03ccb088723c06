"""Equations 6 and 7: KL + alpha x MSE."""

from typing import Literal

from pydantic import Field
from torch import Tensor
from torch.nn import functional

from napari_ultra.ultra.description import Strict

# A Gaussian's far bins underflow to 0, where KL(predicted || target) would be infinite.
_LEAST_PROBABILITY = 1e-30


class Loss(Strict):
    """`kl` "target" is KL(target || predicted), as the authors trained; "predicted" is
    KL(predicted || target), as equation 6 is printed.
    """

    kl: Literal["target", "predicted", "none"] = "target"
    alpha: float = Field(1.0, ge=0)

    def __call__(
        self, log_predicted: Tensor, regression: Tensor, target: Tensor, tc: Tensor
    ) -> Tensor:
        """Distributions are (n, BINS); `regression` and `tc` are (n,)."""
        loss = self.alpha * functional.mse_loss(regression, tc)
        if self.kl == "none":
            return loss
        log_target = target.clamp_min(_LEAST_PROBABILITY).log()
        pair = (log_predicted, log_target) if self.kl == "target" else (log_target, log_predicted)
        return loss + functional.kl_div(*pair, reduction="batchmean", log_target=True)
