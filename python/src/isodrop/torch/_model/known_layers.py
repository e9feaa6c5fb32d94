"""Layers of Transformers that move NumPy's generator in every pass, often to no effect.

A program may change a layer's settings between passes, so convert notes only its kind.
"""

from typing import Any, Literal, TypeAlias

from . import generators

NumpyUse: TypeAlias = Literal["pattern", "skipping"]

_USES: dict[str, NumpyUse] = {
    # These seed NumPy, and draw a pattern that all samples share.
    "BigBirdBlockSparseAttention": "pattern",
    "BigBirdPegasusBlockSparseAttention": "pattern",
    # These draw a number for each of their layers, even if no number could make them skip it.
    "Data2VecAudioAdapter": "skipping",
    "VitsEncoder": "skipping",
    "Wav2Vec2Adapter": "skipping",
    "Wav2Vec2ConformerAdapter": "skipping",
    "WavLMAdapter": "skipping",
}


def numpy_use(module: object) -> NumpyUse | None:
    cls = getattr(type(module), "_isodrop_original", type(module))
    return _USES.get(cls.__name__) if cls.__module__.startswith("transformers.") else None


class Allowance:
    """The draws from NumPy that such a layer may make in one call and still ignore the split."""

    def __init__(self, use: NumpyUse, module: Any) -> None:
        self.use, self.module = use, module
        self.words = 0.0  # drawn so far

    def covers(self, before: object, after: object) -> bool:
        """Counts the draws between two states of NumPy's generator, and judges all so far."""
        module = self.module
        if self.use == "pattern":
            return module.seed is not None or not module.training
        self.words += generators.words_between(before, after)
        are_its_own = self.words <= 2 * len(module.layers)  # one double for each
        return are_its_own and (module.layerdrop == 0 or not module.training)
