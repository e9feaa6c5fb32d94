"""Refuses a draw whose numbers would depend on the device or the split, unless `leave` covers it.

In a pass that follows the samples (see places.py), it also checks that each tensor has its samples
where the draw assumes them to be.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ..._compat import callers, eager
from .._draw import thread
from . import flows, uses
from .places import BLANK, TABLE, UNKNOWN, Claim, Kind, Place, Rows
from .state import Running, Site

_PICK = "Say which rows they are, with isodrop.torch.picked(index, total)"
_UNGROUPED = "has rows that are not grouped by sample"
_AT_ONCE = "Draw for the whole batch at once"


def refuse(site: Site, fault: str, remedy: str) -> None:
    """Raises an error for the fault, unless `leave` covers the Site or audit is running."""
    if not site.leaves and (torch.compiler.is_compiling() or thread.audit is None):
        raise RuntimeError(
            f"{site} {fault}, so its numbers would depend on the device or the split. {remedy}. "
            f"To accept that instead: {site.option('leave', True)}"
        )


def _list_or_refuse(site: Site, fault: str, remedy: str) -> None:
    if thread.audit is not None:
        thread.audit(site, f"{fault}. {remedy}")
    refuse(site, fault, remedy)


def refuse_unclear_caller(site: Site) -> None:
    """For a call that the mode and the dispatch key would count differently: see running.py."""
    _list_or_refuse(
        site,
        f"has dropout, attention or drop-path at {callers.line()} that isodrop cannot recognize in "
        "every pass, as within a C++ extension",
        "Call PyTorch's function straight from forward, with its keywords written out, or make the "
        "code around it a custom operator. docs/refusals.md has each case",
    )


def before_draw(scope: Running, x: Tensor, axis: int | None, is_fill: bool = False) -> bool:
    """Refuses a draw for x that assumes the batch on this axis, if the samples lie elsewhere.

    axis is None if the draw assumes no batch. is_fill says that it uses only the shape of x.

    Returns True if nothing confirms the assumption yet. The caller must then call claim on the
    result, so that a later call can prove it false.
    """
    if torch.compiler.is_dynamo_compiling() or (rows := scope.rows) is None:
        return False
    site = scope.site
    site.is_checked, rows.latest_claim = True, None
    # Within picked the user has named the rows. A length that the batch size does not divide is
    # refused by naming.py.
    if site.run.picked or (axis is not None and x.shape[axis] % rows.size):
        return False
    with eager.unobserved():
        place = UNKNOWN if is_fill and not rows.is_marked(x) else rows.place(x)
    fault = f"draws for a tensor of shape {tuple(x.shape)} that"
    rows.shapes_drawn.setdefault(site, set()).add(tuple(x.shape))
    if (shift := rows.shifts.get(tuple(x.shape))) and shift.is_sure:
        _refuse_shift(site, x.shape)
    if axis is None:
        if place.is_known and place.kind is Kind.REGULAR and not site.is_scope:
            remedy = f"Use {_axis_option(site, place.axis, x.dim())}"
            _list_or_refuse(site, f"{fault} has a batch, as if it had none", remedy)
    elif place.is_known:
        _check_order(site, fault, x.dim(), _taken(site, rows, x, axis), place)
        rows.latest_claim = Claim(site, tuple(x.shape), Kind.REGULAR)
    elif place.kind is Kind.PART:
        remedy = f"{_AT_ONCE}, or name the rows with isodrop.torch.picked(index, total)"
        _list_or_refuse(site, f"{fault} {_UNGROUPED}: they are from some samples only", remedy)
    # If x already has a Claim that agrees with this draw, that Claim stands for both.
    elif not place.agrees(_taken(site, rows, x, axis)):
        earlier = place.claim
        if earlier and not (is_fill or earlier.site.leaves):  # one of the two draws is wrong
            if earlier.is_fill or earlier.kind is Kind.TABLE:
                _refuse_claim(earlier)
            else:
                _check_order(site, fault, x.dim(), _taken(site, rows, x, axis), place)
        is_table = place.kind is Kind.TABLE and not is_fill
        kind = Kind.TABLE if is_table else Kind.UNKNOWN
        may_hold_samples = not (is_fill or place in (TABLE, BLANK))
        rows.latest_claim = Claim(site, tuple(x.shape), kind, is_fill, may_hold_samples)
        # A TABLE may be meant as a batch, as table[arange(B * T) % T] is. So it is refused only if
        # it has not met the batch by the end of the pass.
        if is_table and x.shape[axis] != rows.size:
            rows.doubts.append(rows.latest_claim)
        return True
    return False


def _refuse_shift(site: Site, shape: Sequence[int]) -> None:
    _list_or_refuse(
        site,
        f"draws for a tensor of shape {tuple(shape)} that begins with a part as long as the "
        "batch's longest",
        "Pad that part to a fixed length, or give every sample one of the same length",
    )


def check_lengths(site: Site, shape: Sequence[int]) -> None:
    """Refuses a length that differs from Site.fixed_lengths. It is called in every pass."""
    for (rank, axis), lengths in site.fixed_lengths.items():
        if len(shape) == rank and shape[axis] not in lengths:
            _refuse_shift(site, shape)


def _fix_lengths(rows: Rows) -> None:
    for site, shapes in rows.shapes_drawn.items():
        for shape in shapes & rows.shifts.keys():
            rank, axis = len(shape), rows.shifts[shape].axis
            lengths = [other[axis] for other in shapes if len(other) == rank]
            site.fixed_lengths = {(rank, axis): lengths, **site.fixed_lengths}


def _taken(site: Site, rows: Rows, x: Tensor, axis: int) -> Place:
    """The Place that a draw assumes for x."""
    return rows.regular(axis, 1 if site.is_stacked else x.shape[axis] // rows.size)


def claim(scope: Running, x: Tensor, axis: int) -> None:
    """If before_draw could not confirm its assumption, marks the result x with that Claim."""
    if torch.compiler.is_dynamo_compiling() or (rows := scope.rows) is None:
        return
    with eager.unobserved():
        latest = rows.latest_claim
        is_guess = latest is not None and latest.kind is not Kind.REGULAR
        if latest and is_guess and x.shape[: axis + 1] == latest.shape[: axis + 1]:
            rows.mark(x, _taken(scope.site, rows, x, axis)._replace(claim=latest))


def _check_order(site: Site, fault: str, rank: int, taken: Place, place: Place) -> None:
    if place.kind is not Kind.REGULAR:
        if place.axis == taken.axis:
            _list_or_refuse(site, f"{fault} {_UNGROUPED}", _PICK)
    elif place.axis != taken.axis:
        remedy = f"Use {_axis_option(site, place.axis, rank)}"
        _list_or_refuse(site, f"{fault} has its batch on axis {place.axis}", remedy)
    elif place.inner != taken.inner:
        if site.is_stacked:
            _list_or_refuse(site, f"{fault} is not stacked", "Name fewer modules in stacked")
        else:
            remedy = f"Use {site.option('stacked', True)}" if place.inner == 1 else _PICK
            _list_or_refuse(site, f"{fault} {_UNGROUPED}", remedy)


def _axis_option(site: Site, axis: int | None, rank: int) -> str:
    option = site.option("batch_axis", axis)
    by_rank = f", or for tensors with {rank} axes only, {site.option('batch_axis', {rank: axis})}"
    return option if site.is_scope else option + by_rank


def after_call(rows: Rows, function: Any, args: Any, kwargs: dict[str, Any], result: Any) -> None:
    try:
        false_claim = flows.follow(rows, function, args, kwargs, result)
        with eager.unobserved():
            in_weight = uses.note(rows, function, args, kwargs, result)
    # A failure to follow a call must not stop the model. Its results just stay UNKNOWN.
    except Exception:
        return
    if in_weight:
        site = in_weight.site
        fault = f"draws noise of shape {in_weight.shape} as a batch, and it goes into a weight"
        _list_or_refuse(
            site, fault, f"Use randn_like(parameter), or {site.option('batch_axis', None)}"
        )
    elif false_claim:
        _refuse_claim(false_claim)
    elif function is torch.rand and thread.scope and type(result) is Tensor and not result.dim():
        note_shared(thread.scope, may_skip_layers=True)


def _refuse_claim(claim: Claim) -> None:
    site, fault = claim.site, f"draws for a tensor of shape {claim.shape}"
    shared = _axis_option(site, None, len(claim.shape))
    if claim.kind is Kind.TABLE:
        _list_or_refuse(site, f"{fault} that has no batch", f"Use {shared}")
    elif claim.kind is Kind.REGULAR:
        remedy = "Give each sample rows of its own, or switch this draw off"
        _list_or_refuse(
            site, f"{fault}, and the rows of some samples are then given to all", remedy
        )
    else:
        _list_or_refuse(
            site,
            f"{fault} with the samples in order on its batch axis, and the result meets a tensor "
            "that has them elsewhere",
            f"For a batch on axis 1, as after rsample((k,)), use {site.option('batch_axis', 1)}. "
            f"For numbers that all samples share, use {shared}. After cat([a, b]), use "
            f"{site.option('stacked', True)}. For sorted or routed rows, use isodrop.torch.picked",
        )


def note_shared(scope: Running, may_skip_layers: bool = False) -> None:
    """Counts a draw that all samples share because of its shape, such as that of randperm.

    after_pass refuses such draws if they seem to come from a loop over the samples.
    """
    if torch.compiler.is_dynamo_compiling() or (rows := scope.rows) is None:
        return
    if scope.batch_axis is not None:
        line = callers.line()
        rows.shared_draws[scope.site, line, rows.stretch, may_skip_layers] += 1


def after_pass(rows: Rows) -> None:
    _fix_lengths(rows)
    for doubt in rows.doubts:
        _refuse_claim(doubt)
    for unread in uses.partly_read(rows):
        fault = (
            f"draws for a tensor of shape {unread.shape}, and uses the rows of some samples only"
        )
        _list_or_refuse(
            unread.site, fault, "Let each sample use its own rows, or switch this draw off"
        )
    # Several shared draws from one line within one stretch suggest a loop over the samples. A loop
    # over layers would compute on the whole batch between its draws, which ends the stretch.
    # Layer-drop is the exception: it computes nothing for a layer that it skips.
    for (site, line, stretch, may_skip_layers), count in rows.shared_draws.items():
        takes_parts = stretch in rows.stretches_with_parts and not count % rows.size
        if takes_parts or (count == rows.size and not may_skip_layers):
            _list_or_refuse(
                site,
                f"seems to draw for one sample after the other, at {line}",
                f"{_AT_ONCE}: rand(batch, n).argsort() gives each sample an order. If all samples "
                f"share these draws, use {site.option('batch_axis', None)}",
            )
