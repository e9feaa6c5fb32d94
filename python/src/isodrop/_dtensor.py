"""Where the local part of a DTensor lies in the whole, worked out with no communication."""

from typing import Any, TypeAlias

import torch
from torch import Tensor

from . import _native
from . import _torch_private as private
from ._call import Call
from ._keys import Place, Placement

# The coordinates that a rank holds along one axis, in order, as (start, length) of adjacent ones.
Spans: TypeAlias = list[tuple[int, int]]


class TensorPlace(Place):
    """Keeps the symbolic lengths of a traced graph symbolic."""

    integer_types = (int, torch.SymInt)


def is_dtensor(tensor: object) -> bool:
    return hasattr(tensor, "device_mesh")


def _chunk(spans: Spans, chunks: int, index: int) -> Spans:
    """As torch.chunk cuts: all but the last chunks are equal, and those may be empty."""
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


def _held(tensor: Any) -> list[Spans]:
    mesh = tensor.device_mesh
    coordinate = mesh.get_coordinate()
    if coordinate is None:  # this rank is not in the mesh
        return [[] for _ in tensor.shape]
    held = [[(0, length)] for length in tensor.shape]
    for mesh_axis, placement in enumerate(tensor.placements):
        sharded = private.sharded_axis(placement)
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
    return local if local.requires_grad else private.awaited(local)  # waiting detaches it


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


def locate(tensor: Any, placement: Placement | None = None) -> tuple[Tensor, Placement]:
    """The local part and its placement, given that of the DTensor as a whole.

    A partial DTensor is placed as a replicated one is.
    """
    local, held = local_part(tensor), _held(tensor)
    lengths = tuple([sum([length for _, length in spans]) for spans in held])
    if lengths != tuple(local.shape):
        raise ValueError(
            f"the DTensor's local shape is {tuple(local.shape)}, but its placements give "
            f"{lengths}: shard it as torch.chunk does, and give from_local the global shape"
        )
    whole = TensorPlace(tensor.shape, **(placement or {}))
    if whole.ids and not whole.global_shape:
        raise ValueError("ids: they need a global_shape")
    origin, ids = list(whole.origin or [0] * tensor.ndim), {}
    for axis, spans in enumerate(held):
        if axis in whole.ids:
            given = as_ids(whole.ids[axis], axis, tensor.shape[axis])
            if lengths[axis] == tensor.shape[axis]:
                ids[axis] = given
            else:
                parts = [given.narrow(0, *span) for span in spans or [(0, 0)]]
                ids[axis] = parts[0] if len(parts) == 1 else torch.cat(parts)
            continue
        end = whole.global_shape[axis] if whole.global_shape else tensor.shape[axis]
        if not 0 <= origin[axis] <= end - tensor.shape[axis]:  # so that every rank refuses
            raise ValueError(f"origin: the DTensor leaves its global_shape on axis {axis}")
        if len(spans) > 1:
            ids[axis] = torch.cat([torch.arange(a, a + n, device=local.device) for a, n in spans])
        elif spans:
            origin[axis] += spans[0][0]
    return local, {
        "global_shape": whole.global_shape or tuple(tensor.shape),
        "origin": tuple(origin),
        "ids": ids,
        "shared_axes": [axis for axis in range(tensor.ndim) if whole.shared >> axis & 1],
        "device_key": whole.device_key,
    }


class ShardCall(Call):
    """A call on the local parts of DTensors that are all sharded alike."""

    def _export(self, operand: Any, output_name: str = "") -> object:
        if operand is None:
            return None
        facts = ("device_mesh", "placements", "shape")
        if any(getattr(operand, fact, None) != getattr(self.x, fact) for fact in facts):
            raise TypeError("beside a DTensor, every array needs its mesh, placements and shape")
        capsule = super()._export(local_part(operand), output_name)
        if output_name:
            torch.autograd.graph.increment_version(operand)
        return capsule

    def _placed(self, placement: Placement) -> tuple[object, ...]:
        local, placement = locate(self.x, placement)
        ids = placement["ids"] or {}
        placement["ids"] = {a: i.to(local.device, torch.int64).contiguous() for a, i in ids.items()}
        return Call(local)._placed(placement)

    def run(
        self,
        operation: "_native.Operation",
        numbers: tuple[float, ...] = (),
        flags: int = 0,
        draw: tuple[object, ...] = (),
    ) -> None:
        """In a partial sum the first rank holds the values drawn, and the others hold 0."""
        partial = {a: p.reduce_op for a, p in enumerate(self.x.placements) if p.is_partial()}
        has_input = len(self.operands) > 1
        if partial and (has_input or set(partial.values()) - {"sum", "avg", "min", "max"}):
            raise TypeError("the DTensor is partial: redistribute it to Replicate or Shard first")
        super().run(operation, numbers, flags, draw)
        coordinate = self.x.device_mesh.get_coordinate()
        if coordinate and any(coordinate[a] for a, kind in partial.items() if kind == "sum"):
            local_part(self.x).zero_()
