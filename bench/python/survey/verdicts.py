"""Decides by behaviour whether a model ignores the split, and whether it is rightly refused."""

import ast
import re
from collections.abc import Mapping
from typing import Any, NamedTuple, TypeAlias

from architectures import SAMPLES, Inputs, part_of
from torch import Tensor, nn

import isodrop.torch as iso

# The models have 3 channels, and 4 heads of which 2 may have keys, and 8 tokens.
BATCHES = list(range(SAMPLES)), [6, 1, 3, 4], [4, 6, 1], [1, 6]
TOLERANCE = 1e-3
MOST_REMEDIES = 40

FAILURES = "SILENT", "FALSE REFUSAL", "WRONG REMEDY", "PASSES DIFFER", "CRASH"
WRONG = "silent with"

# For each output's name and each sample, its values.
Outputs: TypeAlias = dict[tuple[str, int], Tensor]


class Verdict(NamedTuple):
    kind: str
    detail: str = ""


class Refusal(NamedTuple):
    text: str


class Trial:
    def __init__(self, model: nn.Module, inputs: Inputs) -> None:
        self.model, self.inputs = model, inputs
        # Only an output whose first axis grows with the batch has an entry for each sample.
        two, three = (_tensors(model(**part_of(inputs, BATCHES[at]))) for at in (3, 2))
        # With two such axes, as for the likeness of images and texts, that is on the diagonal.
        self.ranks = {
            name: rank
            for name in two.keys() & three.keys()
            for rank in (1, 2)
            if two[name].shape[:rank] == (2,) * rank
            and three[name].shape == (3,) * rank + two[name].shape[rank:]
        }

    def convert(self, **options: Any) -> None:
        iso.convert(iso.revert(self.model), 1, **options)

    def run(self, samples: list[int], step: int = 0) -> Outputs | Refusal:
        iso.set_batch(self.model, step, samples)
        try:
            outputs = _tensors(self.model(**part_of(self.inputs, samples)))
        except (RuntimeError, ValueError) as error:
            if not re.match("module '|the model ", str(error)):
                raise
            return Refusal(str(error))
        return {
            (name, sample): outputs[name][(at,) * rank]
            for name, rank in self.ranks.items()
            for at, sample in enumerate(samples)
        }

    def ignore_mixed_outputs(self) -> None:
        """Those that depend on the batch even in eval mode, as a softmax over its texts does."""
        modes = {module: module.training for module in self.model.modules()}
        self.convert()
        self.model.eval()
        results = [self.run(BATCHES[at]) for at in (3, 3, 2)]
        outputs = [result for result in results if isinstance(result, dict)]
        for name in list(self.ranks):
            own = [{key: v for key, v in output.items() if key[0] == name} for output in outputs]
            if _agree(*own[:2]) and not _agree(*own):  # an autoencoder draws in eval mode too
                del self.ranks[name]
        for module, is_training in modes.items():
            module.training = is_training

    def first_passes(self, **options: Any) -> list[Outputs | Refusal]:
        """Only the first pass of a conversion is checked, so each batch gets a new one."""
        results = []
        for samples in BATCHES:
            self.convert(**options)
            results.append(self.run(samples))
        return results

    def unrefused_runs(self) -> list[Outputs | Refusal]:
        """The passes of each run whose first pass raises nothing."""
        results: list[Outputs | Refusal] = []
        for first in BATCHES:
            self.convert()
            if isinstance(outputs := self.run(first), dict):
                results += [outputs, *map(self.run, [first[::-1], *BATCHES])]
        return results


def _tensors(value: Any, name: str = "") -> dict[str, Tensor]:
    if isinstance(value, Tensor):
        return {name: value.double()} if value.numel() else {}
    items = value.items() if isinstance(value, Mapping) else []
    items = enumerate(value) if isinstance(value, list | tuple) else items  # type: ignore[assignment]
    return {k: v for key, item in items for k, v in _tensors(item, f"{name}.{key}").items()}


def _agree(*results: Outputs | Refusal) -> bool:
    """Whether all that ran gave each sample the same."""
    known: Outputs = {}
    for outputs in results:
        for key, values in outputs.items() if isinstance(outputs, dict) else ():
            got, want = (t.nan_to_num(0, 0, 0) for t in (values, known.setdefault(key, values)))
            if got.shape != want.shape or (got - want).abs().max() > TOLERANCE * want.abs().max():
                return False
    return True


def _refusals(results: list[Outputs | Refusal]) -> list[str]:
    return [result.text for result in results if isinstance(result, Refusal)]


def judge(model: nn.Module, inputs: Inputs) -> Verdict:
    trial = Trial(model, inputs)
    trial.ignore_mixed_outputs()
    if not trial.ranks:
        return Verdict("not run", "it has no output that belongs to one sample")
    checked = trial.first_passes()
    refusals = _refusals(checked)
    if not refusals and not _agree(checked[-1], trial.run(BATCHES[-1])):
        return Verdict("PASSES DIFFER")

    trial.convert(leave=[""])
    left = [trial.run(samples) for samples in (BATCHES[0][::-1], *BATCHES[1:], BATCHES[-1][::-1])]
    if refusals and not _refusals(left) and _agree(*left):
        # Layer-drop by another generator shows only now and then.
        left += [trial.run(BATCHES[-1]) for _ in range(30)]
    if _agree(*left, *checked):
        if refusals and not _refusals(left):
            kind = "other generator" if "global generator" in refusals[0] else "FALSE REFUSAL"
            return Verdict(kind, f"{_sizes(checked, Refusal)}: {_fault(refusals[0])}")
        if not refusals:
            is_random = any(not _agree(left[1], trial.run(BATCHES[1], step)) for step in (1, 2))
            return Verdict("right" if is_random else "no randomness")
    elif not refusals or not _agree(*trial.unrefused_runs()):
        return Verdict("SILENT", _sizes(checked, dict))
    remedy = _remedied(trial, refusals[0])
    kind = "WRONG REMEDY" if remedy.startswith(WRONG) else "refused"
    return Verdict(kind, f"{_fault(refusals[0])}; {remedy}")


def _fault(refusal: str) -> str:
    return re.split(r", so its |\. [A-Z]", refusal)[0]


def _sizes(results: list[Outputs | Refusal], kind: type) -> str:
    pairs = zip(BATCHES, results, strict=True)
    return f"at batches of {[len(batch) for batch, result in pairs if isinstance(result, kind)]}"


def _remedied(trial: Trial, refusal: str) -> str:
    """Follows the errors' advice, where it is an option of convert. All layers get it alike."""
    pending: list[tuple[dict[str, Any], str]] = [({"batch_axis": {}, "stacked": []}, refusal)]
    tried: list[dict[str, Any]] = []
    while pending and len(tried) < MOST_REMEDIES:
        before, refusal = pending.pop()
        advice = re.findall(r"convert\(model, (batch_axis|stacked)=(.*?[]}])\)", refusal)
        if "{rank: axis}" in refusal:  # this error does not know the rank
            advice += [(name, text.replace(": None", ": {1: None}")) for name, text in advice]
        for name, text in advice:
            value = ast.literal_eval(re.sub(r"(?<=\.)\d+(?=[.'])", "*", text))
            options = before | {name: _merged(before[name], value)}
            if options in tried:
                continue
            tried.append(options)
            results = trial.first_passes(**options)
            if refusals := _refusals(results):
                is_stuck = _fault(refusals[0]) == _fault(refusal)
                pending += [] if is_stuck else [(options, refusals[0])]
            elif _agree(*results):
                return f"right with { {name: own for name, own in options.items() if own} }"
            else:
                return f"{WRONG} {options}"
    return "no option helps" if tried else "no option is named"


def _merged(old: Any, new: Any) -> Any:
    if isinstance(old, dict) and isinstance(new, dict):
        return old | {key: _merged(old.get(key), value) for key, value in new.items()}
    return old + new if isinstance(old, list) else new
