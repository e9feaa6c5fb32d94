"""Dropout layers for PyTorch that store no mask, and give the same masks on CPU and GPU."""

import torch

from .functional import bias_dropout_add, dropout, dropout2d

__all__ = ["Dropout", "Dropout2d", "bias_dropout_add", "dropout", "dropout2d"]


class Dropout(torch.nn.Dropout):
    """A torch.nn.Dropout that calls isodrop.torch.dropout."""

    def forward(self, input: torch.Tensor) -> torch.Tensor:
        return dropout(input, self.p, self.training, self.inplace)


class Dropout2d(torch.nn.Dropout2d):
    """A torch.nn.Dropout2d that calls isodrop.torch.dropout2d."""

    def forward(self, input: torch.Tensor) -> torch.Tensor:
        return dropout2d(input, self.p, self.training, self.inplace)
