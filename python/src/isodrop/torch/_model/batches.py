"""set_batch: checks its arguments, and gives a new Batch to each Run in the model."""

import operator
from collections import Counter
from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn

from ..._compat import converting
from ..._libraries.pytorch import is_capturing
from . import conversion, formula, local_shards, running, twins
from .state import Batch, Run, sites_of


@converting.never_compiled
def set_batch(
    model: nn.Module,
    step: int,
    samples: Sequence[int] | Tensor,
    *,
    positions: Tensor | None = None,
    earlier_draws: Mapping[str, int] | None = None,
) -> None:
    """Tells a converted model the step and the samples of its next micro-batch.

    Call it before each micro-batch. The same step and samples give the same random numbers again,
    so calling it again repeats a pass; restoring PyTorch's generator does not.

    - model: the converted model, a wrapper around it such as DDP's, or a part of it.
    - step: counts the steps of the whole training run, and does not restart with each epoch.
    - samples: for each row of the micro-batch, its number within the step's global batch. It is a
      range, a list, or an int64 tensor on any device.
    - positions: for tokens that are padded on the left or packed. It is int64 of the shape
      [rows, length], with each token's position in its sample. If a row holds several samples,
      samples has that shape too.
    - earlier_draws: for a module that runs in several stages of a pipeline, how many masks it has
      drawn for this micro-batch in the stages before, as in {"encoder.dropout": 1}. The key
      "noise:NAME" does the same for the module's other random numbers.

    Raises ValueError for a model that is not converted, a step outside [0, 2**63), and a sample
    number that is negative or belongs to two rows. The values of a tensor on a GPU are not checked,
    since the host would have to wait. Raises RuntimeError while a CUDA graph is captured, and if a
    parameter or buffer has not been filled since to_empty.
    """
    step, numbers, positions = checked(step, samples, positions)
    # Called for its side effect: it pops the Scopes that a failed pass left on the stack of modes.
    running.innermost_mode()
    runs = runs_of(model)
    if not runs:
        raise ValueError("model: it is not converted. Call isodrop.torch.convert(model) first")
    counts = _counts(model, earlier_draws) if earlier_draws else {}
    for run in runs:
        twins.check(run)
    for run in runs:
        if positions is not None and not run.has_positions:
            shapes = (p.shape for p in model.parameters() if not nn.parameter.is_lazy(p))
            run.widths = frozenset(length for shape in shapes for length in shape)
        run.begin(Batch(step, numbers, counts, positions))


def checked(
    step: int, samples: Sequence[int] | Tensor, positions: Tensor | None
) -> tuple[int, Tensor, Tensor | None]:
    """Checks the step, samples and positions of set_batch or scope, and returns them.

    The tensors are copies, so the caller may change its own afterwards.
    """
    step = operator.index(step)
    if not 0 <= step < 2**63:
        raise ValueError(f"step: {step} is outside [0, 2**63)")
    if is_capturing():
        raise RuntimeError(
            "a CUDA graph would repeat this step: call set_batch, and enter scopes, outside the "
            "capture and again for each replay"
        )
    if not isinstance(samples, Tensor):
        try:
            values = [operator.index(sample) for sample in samples]
        except TypeError:
            raise TypeError("samples: give a range, a list of integers or a tensor") from None
        samples = torch.tensor(values, dtype=torch.int64, device="cpu")
        _check_samples(values)
    elif samples.dtype != torch.int64 or samples.dim() not in (1, 1 if positions is None else 2):
        raise TypeError(
            f"samples: need int64 with one axis, or two with positions, not {samples.dtype} "
            f"{tuple(samples.shape)}"
        )
    else:
        if samples.is_cpu:  # reading a GPU's would make the host wait
            _check_samples((samples if samples.dim() == 1 else samples.unique()).tolist())
        samples = samples.clone()
    if positions is None:
        return step, samples, None
    _check_positions(positions, samples)
    device = positions.device if samples.is_cpu else samples.device
    return step, samples.to(device), positions.to(device, copy=True)


def _check_samples(values: list[int]) -> None:
    if min(values, default=0) < 0:
        raise ValueError("samples: a number is negative")
    if len(set(values)) < len(values):
        raise ValueError(
            f"samples: {Counter(values).most_common(1)[0][0]} appears more than once, and its rows "
            "would get equal masks. Give each row its place in the global batch. For two views of "
            "sample s, use 2 * s and 2 * s + 1"
        )


def _check_positions(positions: Tensor, samples: Tensor) -> None:
    if not isinstance(positions, Tensor) or positions.dtype != torch.int64 or positions.dim() != 2:
        raise TypeError("positions: need an int64 tensor of the shape [rows, length]")
    if samples.shape != positions.shape[: samples.dim()]:
        raise ValueError(
            f"positions: their shape is {tuple(positions.shape)}, but that of samples is "
            f"{tuple(samples.shape)}"
        )
    limit = formula.LENGTHS[-2]
    if positions.is_cpu and not ((positions >= 0) & (positions < limit)).all():
        raise ValueError(f"positions: one is outside [0, {limit}). Give padding the position 0")


def _counts(model: nn.Module, earlier_draws: Mapping[str, int]) -> dict[str, int]:
    names = {site.name for site in sites_of(model.modules())}
    counts = {name: operator.index(count) for name, count in earlier_draws.items()}
    for name, count in counts.items():
        if name.removeprefix("noise:") not in names:
            raise ValueError(f"earlier_draws: no module was converted under the name '{name}'")
        if count < 0:
            raise ValueError(f"earlier_draws: {count} is negative")
    return counts


def runs_of(model: nn.Module) -> list[Run]:
    """The Runs of the model's modules. It notes in each whether tensor parallelism is in use."""
    if not isinstance(model, nn.Module):
        raise TypeError(f"model: a {type(model).__name__} is not a torch.nn.Module")
    modules, runs = conversion.catch_up(model)
    if len(runs) > 1:
        twins.check_parts(sites_of(modules))
    is_distributed = torch.distributed.is_available() and torch.distributed.is_initialized()
    unsplit = [run for run in runs if not run.tensor_parallel]
    if is_distributed and unsplit and local_shards.is_tensor_parallel(modules):
        for run in unsplit:
            run.tensor_parallel = run.needs_mode = True
        conversion.include_containers(modules)
    if any(run.tensor_parallel for run in runs):
        local_shards.start_marking()
    return runs
