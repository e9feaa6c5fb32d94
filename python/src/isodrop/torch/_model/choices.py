"""The rule for multinomial."""

from typing import Any

import torch
from torch import Tensor

from ..._compat import eager
from ..._libraries.dtensor import is_dtensor
from .. import _ops
from .._draw import Draw
from . import naming, placing, tracing
from .noise import drawn, rule_for
from .state import Noise

_BAD_WEIGHTS = "multinomial: a weight is negative, infinite or NaN, or too few are above 0"


@rule_for("multinomial")
def _multinomial(noise: Noise, input: Tensor, num_samples: int, replacement: bool = False) -> Any:
    if input.dim() not in (1, 2) or not input.is_floating_point() or num_samples < 1:
        raise ValueError("multinomial: it needs floats with 1 or 2 axes, and num_samples above 0")
    if not replacement and num_samples > input.shape[-1]:
        raise ValueError(f"multinomial: {num_samples} picks of {input.shape[-1]} need replacement")
    if is_dtensor(input):
        raise TypeError(f"{noise.site} calls multinomial on a DTensor: pass its full_tensor()")
    weights = input.detach().view(-1, input.shape[-1]) if input.dim() == 1 else input.detach()
    picks, axis = num_samples, None if noise.batch_axis is None else 0
    if axis == 0 and weights.shape[0] == 1 and (size := naming.batch_size(noise.site)) > 1:
        # One row of weights for the whole batch: either each sample gets a pick, or all share them.
        if picks == size and replacement:
            weights, picks = weights.expand(size, -1), 1
        elif input.dim() == 1:
            raise ValueError(
                f"{noise.site} makes {picks} picks from one row of weights, for a batch of {size}. "
                "Give each sample a row. If all samples share the picks, use "
                f"{noise.site.option('batch_axis', None)}"
            )
    tracing.before_draw(noise, weights, axis)
    method = _one_pick if picks == 1 else _by_sums if replacement else _by_scores
    chosen = method(Noise(noise, axis, ends_in_features=True), weights.double(), picks)
    return chosen.reshape(*input.shape[:-1], num_samples)


def _one_pick(noise: Noise, weights: Tensor, _: int) -> Tensor:
    def run(logits: Tensor, _: Any, __: Any, draw: Draw, *___: Any) -> Tensor:
        return _ops.choose(logits, draw)[..., None].expand(logits.shape)

    chosen = placing.apply(noise, run, weights.log(), 0.0, noise.batch_axis, False)[:, 0]
    eager.assert_on_device((chosen >= 0).all(), _BAD_WEIGHTS)
    return chosen


def _check(weights: Tensor, needed: int) -> None:
    are_valid = (weights.isfinite() & (weights >= 0)).all() & ((weights > 0).sum(1) >= needed).all()
    eager.assert_on_device(are_valid, _BAD_WEIGHTS)


def _by_scores(noise: Noise, weights: Tensor, picks: int) -> Tensor:
    """Several picks without replacement: the entries with the highest random scores, in order.

    The first of them is the entry that _one_pick would choose.
    """
    _check(weights, picks)
    depths = drawn(noise, weights, "exponential", 1.0, dtype=torch.float32)
    return (weights.log() - depths.double().log()).topk(picks).indices


def _by_sums(noise: Noise, weights: Tensor, picks: int) -> Tensor:
    """Several picks with replacement, by searching the running sums of the weights.

    Scores would need a random number for every entry in every pick. The weights are scaled to
    integers, so that their sums do not depend on the order of addition, nor on the device.
    """
    _check(weights, 1)
    scale = 2.0 ** (62 - (weights.shape[1] - 1).bit_length())
    sums = (weights / weights.amax(1, keepdim=True) * scale).long().cumsum(1)
    shares = drawn(noise, weights.new_empty(weights.shape[0], picks), "uniform", 0.0, 1.0)
    points = (shares * sums[:, -1:]).long().minimum(sums[:, -1:] - 1)
    return torch.searchsorted(sums, points, right=True)
