"""Finds each token's sample and position in what a collator of Transformers or TRL returns."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor


@dataclasses.dataclass
class Layout:
    """Where the tokens of a batch belong, for set_batch.

    Both fields are None if the batch has a row for each item, and no padding on the left.
    """

    positions: Tensor | None = None
    items: Tensor | None = None
    """For a padding-free batch: which of its items each token belongs to."""

    def samples(self, of_items: Tensor) -> Tensor:
        return of_items if self.items is None else of_items[self.items]


@dataclasses.dataclass
class Collator:
    """Returns the batch of another collator, and its Layout."""

    collate: Callable[[Any], Any]
    leave: bool

    def __call__(self, items: list[Any]) -> tuple[Any, Layout]:
        copies = [dict(item) if isinstance(item, Mapping) else item for item in items]
        batch = self.collate(items)
        if not isinstance(batch, Mapping):
            raise TypeError(f"the data collator returns a {type(batch).__name__}, not a dict")
        tokens, mask = batch.get("input_ids"), batch.get("attention_mask")
        if isinstance(tokens, Tensor) and len(tokens) != len(items):
            return batch, _padding_free(tokens, copies)
        if not isinstance(mask, Tensor) or mask.dim() != 2:
            return batch, Layout()
        padding = mask.ne(0).long().argmax(1, keepdim=True)  # on the left of each row
        if not padding.any():
            return batch, Layout()
        # The collator's scope was entered before the padding was known, and so has no positions. To
        # learn whether the collator draws, call it again: it would get other numbers, and return
        # another batch.
        if not self.leave and not _equal(batch, self.collate(copies)):
            raise ValueError(
                "the data collator draws random numbers for a batch that is padded on the left, so "
                "they would depend on the longest row. Set tokenizer.padding_side = 'right'"
            )
        return batch, Layout((torch.arange(mask.shape[1]) - padding).clamp(min=0))


def _equal(batch: Mapping[str, Any], other: Mapping[str, Any]) -> bool:
    return all(torch.equal(x, other[name]) for name, x in batch.items() if isinstance(x, Tensor))


def _padding_free(tokens: Tensor, items: list[Any]) -> Layout:
    """The Layout of a batch whose single row joins the tokens of all items.

    An item of a packed dataset is one sample, however many texts it holds.
    """
    if len(tokens) == 1 and all(isinstance(item, dict) and "input_ids" in item for item in items):
        parts = [torch.as_tensor(item["input_ids"], dtype=tokens.dtype) for item in items]
        lengths = [len(part) for part in parts]
        if torch.equal(tokens[0, : sum(lengths)], torch.cat(parts)):
            lengths[-1] += tokens.shape[1] - sum(lengths)  # any padding at the end
            positions = torch.cat([torch.arange(length) for length in lengths])
            return Layout(positions[None], torch.repeat_interleave(torch.tensor(lengths))[None])
    raise ValueError(
        f"the data collator made {len(tokens)} rows of input_ids from {len(items)} items, and "
        "isodrop cannot tell which tokens are whose. Return a row for each item, or one row that "
        "joins the items' input_ids unchanged"
    )
