"""Where the local part of a DTensor lies in the whole, worked out with no communication."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import torch
from torch import Tensor

from .._compat import arrays, distributed
from .._keys import Place, Placement
from .pytorch import PyTorch

# The coordinates that a rank holds along one axis, in its order. Each span is (start, length):
# [(0, 2), (6, 2)] stands for 0, 1, 6, 7.
Spans: TypeAlias = list[tuple[int, int]]


class TensorPlace(Place):
    """Keeps the symbolic lengths of a traced graph symbolic."""

    integer_types = (int, torch.SymInt)


def is_dtensor(tensor: object) -> bool:
    return hasattr(tensor, "device_mesh")


def _chunk(spans: Spans, chunks: int, index: int) -> Spans:
    """Cuts the coordinates into chunks as torch.chunk does, and returns the one at index.

    The last chunks may be shorter than the others, or empty.
    """
    size = (sum([length for _, length in spans]) + chunks - 1) // chunks
    skip, wanted, result = size * index, size, []
    for start, length in spans:
        taken = min(length - skip, wanted)
        if taken > 0:
            result.append((start + skip, taken))
            wanted -= taken
        skip = max(skip - length, 0)
    return result


def _join(spans: Spans) -> Spans:
    joined = spans[:1]
    for start, length in spans[1:]:
        if sum(joined[-1]) == start:
            joined[-1] = (joined[-1][0], joined[-1][1] + length)
        else:
            joined.append((start, length))
    return joined


def held_spans(tensor: Any) -> list[Spans]:
    """For each axis of a DTensor, the coordinates that this rank holds."""
    mesh = tensor.device_mesh
    coordinate = mesh.get_coordinate()
    if coordinate is None:  # this rank is not in the mesh
        return [[] for _ in tensor.shape]
    held = [[(0, length)] for length in tensor.shape]
    for mesh_axis, placement in enumerate(tensor.placements):
        sharded = distributed.sharded_axis(placement)
        if sharded is not None:
            axis, pieces = sharded
            spans: Spans = []
            for piece in range(pieces):
                whole = _chunk(held[axis], pieces, piece)
                spans += _chunk(whole, mesh.size(mesh_axis), coordinate[mesh_axis])
            held[axis] = _join(spans)
        elif not (placement.is_replicate() or placement.is_partial()):
            raise TypeError(f"isodrop does not know the placement {placement}: redistribute first")
    return held


def local_part(tensor: Any, grad_placements: Any = None) -> Tensor:
    local: Tensor = tensor.to_local(grad_placements=grad_placements)
    if tensor.device_mesh.get_coordinate() is None and tensor.ndim:
        return local.reshape([0] * tensor.ndim)
    # Waiting for a collective detaches its result, so a tensor that needs grad is left as it is.
    return local if local.requires_grad else arrays.awaited(local)


def as_ids(values: Any, axis: int, length: int) -> Tensor:
    if isinstance(values, range):
        stop = values.stop if len(values) else values.start  # arange refuses range(5, 3)
        values = torch.arange(values.start, stop, values.step, device="cpu")
    elif not isinstance(values, Tensor):
        values = torch.tensor(values, device="cpu")
    if is_dtensor(values):
        raise TypeError("ids: give those of the whole DTensor, as a plain tensor")
    if values.dtype not in (torch.int64, torch.int32) and length:  # torch.tensor([]) has floats
        raise TypeError(f"ids: those of axis {axis} are {values.dtype}, not int64 or int32")
    if values.shape != (length,):
        raise ValueError(f"ids: axis {axis} has length {length}, its ids {tuple(values.shape)}")
    return values if length else values.long()  # type: ignore[no-any-return]


def lengths_of(held: list[Spans]) -> tuple[int, ...]:
    return tuple([sum([length for _, length in spans]) for spans in held])


def locate(tensor: Any) -> tuple[Tensor, list[Spans]]:
    """The local part, and its coordinates. A partial DTensor is placed as a replicated one is."""
    local, held = local_part(tensor), held_spans(tensor)
    if (lengths := lengths_of(held)) != tuple(local.shape):
        raise ValueError(
            f"the DTensor's local shape is {tuple(local.shape)}, but its placements give "
            f"{lengths}: shard it as torch.chunk does, and give from_local the global shape"
        )
    return local, held


def narrowed(whole: Place, held: list[Spans], device: torch.device) -> Placement:
    """The placement of a part of a tensor.

    whole places the tensor in the global array, and held has the part's coordinates in the tensor.
    """
    shape, lengths = whole.shape, lengths_of(held)
    if whole.ids and not whole.global_shape:
        raise ValueError("ids: they need a global_shape")
    origin, ids = list(whole.origin or [0] * len(shape)), {}
    for axis, spans in enumerate(held):
        if axis in whole.ids:
            given = as_ids(whole.ids[axis], axis, shape[axis])
            if lengths[axis] == shape[axis]:
                ids[axis] = given
            else:
                parts = [given.narrow(0, *span) for span in spans or [(0, 0)]]
                ids[axis] = parts[0] if len(parts) == 1 else torch.cat(parts)
            continue
        end = whole.global_shape[axis] if whole.global_shape else shape[axis]
        # It checks the whole DTensor and not this rank's part, so that every rank raises.
        if not 0 <= origin[axis] <= end - shape[axis]:
            raise ValueError(f"origin: the DTensor leaves its global_shape on axis {axis}")
        if len(spans) > 1:
            ids[axis] = torch.cat([torch.arange(a, a + n, device=device) for a, n in spans])
        elif spans:
            origin[axis] += spans[0][0]
    return {
        "global_shape": whole.global_shape or shape,
        "origin": tuple(origin),
        "ids": {axis: own.to(device, torch.int64).contiguous() for axis, own in ids.items()},
        "shared_axes": [axis for axis in range(len(shape)) if whole.shared >> axis & 1],
        "device_key": whole.device_key,
    }


class DTensors(PyTorch):
    """A call works on the local parts of DTensors that are all sharded alike."""

    distributed = True

    def local(self, x: Any, operand: Any, is_output: bool, shape: Sequence[int] | None) -> Any:
        wanted = x.device_mesh, x.placements, x.shape if shape is None else tuple(shape)
        if (
            not is_dtensor(operand)
            or (operand.device_mesh, operand.placements, operand.shape) != wanted
        ):
            raise TypeError(
                "beside a DTensor, every array needs its mesh and placements, and the shape "
                f"{tuple(wanted[2])}"
            )
        if is_output:
            torch.autograd.graph.increment_version(operand)
        return local_part(operand)

    def locate(self, x: Any, placement: Placement) -> tuple[Any, Placement]:
        local, held = locate(x)
        return local, narrowed(TensorPlace(x.shape, **placement), held, local.device)

    def run(self, x: Any, has_input: bool, launch: Callable[[], None]) -> None:
        """Launches the call. A partial DTensor may only be the result of a call with no input.

        If it is a partial sum, the first rank keeps the values and the others hold 0, so that they
        add up to those values.
        """
        partial = {a: p.reduce_op for a, p in enumerate(x.placements) if p.is_partial()}
        if partial and (has_input or set(partial.values()) - {"sum", "avg", "min", "max"}):
            raise TypeError("the DTensor is partial: redistribute it to Replicate or Shard first")
        launch()
        coordinate = x.device_mesh.get_coordinate()
        if coordinate and any(coordinate[a] for a, kind in partial.items() if kind == "sum"):
            local_part(x).zero_()

    def empty(self, like: Any, shape: tuple[int, ...], dtype: Any) -> Any:
        if shape == like.shape:  # new_empty would replicate some placements
            return self.empty_like(like, dtype)
        return super().empty(like, shape, dtype)

    def shape_of_rows(self, x: Any) -> tuple[int, ...]:
        for placement in x.placements:
            sharded = distributed.sharded_axis(placement)
            if sharded is not None and sharded[0] % x.ndim == x.ndim - 1:
                raise TypeError(
                    "the DTensor is sharded along its last axis, so no rank holds a whole row: "
                    "redistribute it, or pass its local part with global_shape, origin and scores"
                )
        return super().shape_of_rows(x)

    def empty_for_rows(self, x: Any, dtype: Any) -> Any:
        whole = torch.empty(self.shape_of_rows(x), device="meta")
        local = super().empty(local_part(x), lengths_of(held_spans(x))[:-1], dtype)
        return type(x).from_local(
            local, x.device_mesh, x.placements, shape=whole.shape, stride=whole.stride()
        )
