"""Finds three faults that no draw shows by itself, but only what the pass does before or after it.

- Noise is drawn as a batch and then added to a weight. Each rank has other samples and so other
  noise, and the ranks' copies of the weight drift apart.
- Only some rows of a draw are read, as in rand(B)[0]. They belong to whichever samples lie there.
- A tensor begins with a part that is padded to the longest in the batch. The coordinates of all
  that follows then depend on the other samples.
"""

from typing import Any

import torch
from torch import Tensor, nn

from ..._libraries.pytorch import is_capturing
from .flows import tensors_of
from .places import TABLE, Claim, Rows, Shift, memory_in

_UPDATES = {"add", "iadd", "sub", "isub", "mul", "imul", "addcmul", "addcdiv", "lerp", "copy"}


def note(rows: Rows, function: Any, args: Any, kwargs: dict[str, Any], result: Any) -> Claim | None:
    """Called after flows.follow. Returns the Claim of any noise that the call puts in a weight."""
    name = getattr(function, "__name__", "").strip("_").removeprefix("foreach_")
    given, results = tensors_of([*args, *kwargs.values()]), tensors_of(result)
    if name == "get" and isinstance(args[0], nn.Parameter):  # its grad, or its data
        rows.weights.update(filter(None, map(memory_in, results)))
    elif name in ("max", "amax") and len(given) == len(results) == 1:
        _note_maximum(rows, given[0], results[0])
    elif name in ("cat", "concat", "concatenate"):
        _note_join(rows, given, results[0], kwargs.get("dim", [*args, 0][1]))

    if name == "setitem" or any(not _shares_memory(out, given) for out in results):
        for tensor in given:
            _note_reading(rows, tensor)
    if name in _UPDATES:
        shapes = {
            t.shape for t in given if isinstance(t, nn.Parameter) or memory_in(t) in rows.weights
        }
        claims = (rows.place(tensor).claim for tensor in given if tensor.shape in shapes)
        return next((claim for claim in claims if claim and claim.is_fill), None)
    return None


def _shares_memory(out: Tensor, given: list[Tensor]) -> bool:
    return any(memory_in(out) is memory_in(tensor) for tensor in given)


def _note_reading(rows: Rows, tensor: Tensor) -> None:
    if (claim := rows.draw_behind(tensor)) and claim.is_fill and tensor.numel():
        is_part = not rows.place(tensor).turns and tensor.numel() < _elements(tensor)
        rows.parts_read.setdefault(claim, set()).add(tensor.storage_offset() if is_part else None)


def _elements(tensor: Tensor) -> int:
    return 0 if (memory := memory_in(tensor)) is None else memory.nbytes() // tensor.itemsize


def partly_read(rows: Rows) -> list[Claim]:
    """The draws of which only one slice was read. A loop over the samples would read several."""
    return [
        claim for claim, parts in rows.parts_read.items() if len(parts) == 1 and None not in parts
    ]


def _note_maximum(rows: Rows, lengths: Tensor, most: Tensor) -> None:
    is_count = lengths.dtype in (torch.int64, torch.int32) and lengths.shape == (rows.size,)
    if is_count and not (lengths.is_meta or is_capturing()) and rows.place(lengths) != TABLE:
        rows.longest[int(most)] = bool(lengths.min() != most)


def _note_join(rows: Rows, parts: list[Tensor], out: Tensor, axis: int) -> None:
    for part in parts[:-1]:
        length, place = part.shape[axis], rows.place(part)
        # The part must hold samples. A class token, for example, does not.
        if length in rows.longest and place.turns:
            # If the part has another axis of this length, the joined axis may hold features whose
            # number equals that maximum by chance.
            alike = [n for at, n in enumerate(part.shape) if n == length and at != place.axis]
            is_sure = rows.longest[length] and len(alike) == 1
            rows.shifts[tuple(out.shape)] = Shift(axis % out.dim(), is_sure)
