"""The rule for the dropout of RNNs. It runs the layers one by one, and drops between them."""

import warnings
from typing import Any

import torch
from torch import Tensor

from ..._compat import converting
from .. import _ops
from . import placing
from .noise import rule_for
from .state import Noise, Picked


def _enter(name: str) -> None:
    function = getattr(torch, name)

    @rule_for(name)
    def rule(noise: Noise, x: Tensor, *args: Any) -> Any:
        is_packed = len(args) == 8 and isinstance(args[3], bool)
        sizes, args = (args[:1], args[1:]) if is_packed else ((), args)
        hidden, weights, has_biases, layers, p, train, is_bidirectional, *batch_first = args
        if not (train and p and layers > 1):
            return NotImplemented
        states = [hidden] if isinstance(hidden, Tensor) else hidden
        each, finals = len(weights) // layers, []
        for layer, own in enumerate(zip(*[state.chunk(layers) for state in states], strict=True)):
            if layer and is_packed:
                x = _drop_packed(noise, x, sizes[0], p)
            elif layer:
                axis = None if noise.batch_axis is None else 0 if batch_first[0] else 1
                x = placing.apply(noise, _ops.dropout, x, p, axis, False)
            start = own[0] if isinstance(hidden, Tensor) else own
            chosen = weights[layer * each :][:each]
            if not has_biases:  # cuDNN would read its biases from the memory of the next layer
                chosen = [weight.clone() for weight in chosen]
            options = has_biases, 1, 0.0, train, is_bidirectional, *batch_first
            with warnings.catch_warnings():  # cuDNN has to copy one layer's weights out of them all
                warnings.filterwarnings("ignore", "RNN module weights are not part")
                x, *final = function(x, *sizes, start, chosen, *options)
            finals.append(final)
        return x, *[torch.cat(parts) for parts in zip(*finals, strict=True)]


def _drop_packed(noise: Noise, x: Tensor, sizes: Tensor, p: float) -> Tensor:
    """Dropout on the data of a PackedSequence, whose rows are ordered by time step.

    Each row gets the mask that it would have in the padded [batch, time, features].
    """
    run, length, rows = noise.site.run, len(sizes), int(sizes[0])
    times, places = (torch.arange(rows, device="cpu") < sizes[:, None]).nonzero().to(x.device).T
    order = converting.order_of_packed_rows()
    index = (places if order is None else order[places]) * length + times
    outer = run.picked
    if outer is not None:
        raise ValueError(f"{noise.site} runs an RNN on a PackedSequence within picked: pad it")
    try:
        run.picked = Picked(index, rows * length)
        axis = None if noise.batch_axis is None else 0
        return placing.apply(noise, _ops.dropout, x, p, axis, False)
    finally:
        run.picked = None


for _name in ("lstm", "gru", "rnn_tanh", "rnn_relu"):
    _enter(_name)
