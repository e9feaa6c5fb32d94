"""Whether a model's inputs fit what set_batch said."""

from collections.abc import Mapping, Sequence

from torch import Tensor

from .state import Site


def tensors_in(value: object) -> list[Tensor]:
    if isinstance(value, Tensor):
        return [value] if value.dim() and not value.is_nested else []
    if isinstance(value, Mapping):
        value = list(value.values())
    if isinstance(value, list | tuple):
        return [tensor for item in value for tensor in tensors_in(item)]
    return []


def batch_lengths(site: Site, inputs: object) -> list[int]:
    """The lengths that could be the batch size. A model may move its inputs' batch axis."""
    tensors, axis = tensors_in(inputs), site.batch_axis
    if axis is None:
        return []
    lengths = [tensor.shape[axis] for tensor in tensors if 0 < axis < tensor.dim()]
    return lengths + [tensor.shape[0] for tensor in tensors]


def check_fit(site: Site, lengths: Sequence[int]) -> None:
    """Further in, twice the rows would pass for a batch that the model has folded."""
    batch = site.run.batch
    if batch and lengths and batch.size not in lengths:
        raise ValueError(
            f"set_batch named {batch.size} samples, but the model got a batch of {lengths[0]}. "
            "Call set_batch before each micro-batch, with one number for each of its rows. If the "
            "batch is not on the first axis, tell convert with batch_axis"
        )
