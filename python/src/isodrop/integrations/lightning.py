"""Reproducible: a callback with which Lightning gets the same random numbers on any split."""

import contextlib
import functools
import importlib
import importlib.util
import inspect
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import isodrop.torch as iso

from . import _loaders

__all__ = ["Reproducible"]

if TYPE_CHECKING:
    _Callback = object
else:
    # Lightning is installed under two names, and each accepts only its own class of callbacks.
    _found = [name for name in ("lightning", "pytorch_lightning") if importlib.util.find_spec(name)]
    _bases = [importlib.import_module(name).Callback for name in _found or ["lightning"]]
    _Callback = type("_Callback", tuple(_bases), {})

_BATCH_HOOKS = ("on_before_batch_transfer", "on_after_batch_transfer")


class Reproducible(_Callback):
    """A callback that makes training's random numbers independent of the device and the split.

    They then depend on the seed, the dataset and the global batch size. The callback converts the
    module, loads the training data with an isodrop.torch.Loader, and runs each step in a scope.
    leave=True accepts numbers that depend on the split in those scopes, but not within the
    converted module.

    Training raises an error for what cannot be reproduced: an iterable dataset, several training
    loaders, a custom sampler, overfit_batches, a limit_train_batches that cuts a step, an
    accumulation that changes, a training_step that takes dataloader_iter, and a resume with another
    global batch size or length of the dataset, or from a checkpoint made without isodrop.
    """

    def __init__(self, seed: int = 0, *, leave: bool = False) -> None:
        self.seed, self.leave = seed, leave
        self._run: _Run | None = None

    def setup(self, trainer: Any, pl_module: Any, stage: str) -> None:
        if sum(isinstance(callback, Reproducible) for callback in trainer.callbacks) > 1:
            raise ValueError("callbacks: give the Trainer only one Reproducible")
        self._end()
        self._run = _Run(trainer, pl_module, self.seed, self.leave)

    def on_fit_start(self, trainer: Any, pl_module: Any) -> None:
        iso.convert(pl_module, self.seed)  # not in setup, which comes before configure_model

    def on_save_checkpoint(self, trainer: Any, pl_module: Any, checkpoint: dict[str, Any]) -> None:
        # The trainer holds this, and not the _Run, since save_checkpoint may be called after fit.
        if (shape := getattr(trainer, "_isodrop", None)) is not None:
            checkpoint["isodrop"] = shape

    def on_load_checkpoint(self, trainer: Any, pl_module: Any, checkpoint: dict[str, Any]) -> None:
        if self._run is not None and trainer.state.fn == "fit":
            self._run.resume(checkpoint)

    def on_exception(self, trainer: Any, pl_module: Any, exception: BaseException) -> None:
        self._end()

    def teardown(self, trainer: Any, pl_module: Any, stage: str) -> None:
        self._end()

    def _end(self) -> None:
        if self._run is not None:
            self._run.patches.close()
            self._run = None


class _Run:
    """One call of fit, validate, test or predict. It wraps methods of the trainer's objects."""

    def __init__(self, trainer: Any, module: Any, seed: int, leave: bool) -> None:
        self.trainer, self.module, self.seed, self.leave = trainer, module, seed, leave
        self.checkpoint: dict[str, Any] | None = None
        # The step and the samples of the current batch, by trainer.training: True for the training
        # batch, and False for the evaluation batch.
        self.places: dict[bool, tuple[int, Any]] = {}
        self.patches = contextlib.ExitStack()

        # A callback has no hook that can replace the data, so wrap the strategy's methods.
        self._wrap(trainer.fit_loop._data_source, "dataloader", _Untouched)
        self._wrap(trainer.strategy, "process_dataloader", self._data)
        self._wrap(trainer.strategy, "training_step", self._training_step)
        for name in ("validation_step", "test_step", "predict_step"):
            self._wrap(trainer.strategy, name, self._evaluation_step)
        for owner in (module, trainer.datamodule):
            for name in _BATCH_HOOKS if owner is not None else ():
                if getattr(owner, name).__qualname__ != f"DataHooks.{name}":
                    self._wrap(owner, name, functools.partial(self._in_scope, name))

    def _wrap(self, owner: Any, name: str, hook: Callable[..., Any]) -> None:
        """Replaces a method with hook(method, *args, **kwargs) until self.patches is closed."""
        original = getattr(owner, name)

        @functools.wraps(original)
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            return hook(original, *args, **kwargs)

        if name in vars(owner):
            self.patches.callback(setattr, owner, name, original)
        else:
            self.patches.callback(delattr, owner, name)
        setattr(owner, name, wrapper)

    def resume(self, checkpoint: dict[str, Any]) -> None:
        """Rescales the checkpoint's counts of micro-batches to the present accumulation.

        Lightning counts a rank's micro-batches, and not steps. The counts would stand for another
        step if the checkpoint was saved with another accumulation.
        """
        self.checkpoint = {"isodrop": checkpoint.get("isodrop")}
        if "isodrop" not in checkpoint or "loops" not in checkpoint:
            return
        before, now = checkpoint["isodrop"]["accumulation"], self.trainer.accumulate_grad_batches
        progress = checkpoint["loops"]["fit_loop"]["epoch_loop.batch_progress"]
        for counts in (progress["total"], progress["current"]):
            # A checkpoint holds no gradients, so a step that it interrupted starts again.
            change = counts["processed"] // before * now - counts["processed"]
            counts.update({name: count + change for name, count in counts.items()})

    def _data(self, original: Callable[[Any], Any], theirs: Any) -> Any:
        if isinstance(theirs, _Untouched):
            return original(self._training_data(theirs.loader))
        if not _loaders.is_indexed(theirs):
            _loaders.warn_of_evaluation()
            return original(theirs)
        scoped = _loaders.for_evaluation(theirs, theirs.batch_sampler, self.seed, self.leave)
        return _loaders.Evaluation(original(scoped), theirs.dataset, self._note_evaluation)

    def _training_data(self, theirs: Any) -> "_Batches":
        trainer = self.trainer
        if isinstance(theirs, iso.Loader):
            raise TypeError("Reproducible makes its own Loader. Give Lightning a plain DataLoader")
        if "dataloader_iter" in inspect.signature(self.module.training_step).parameters:
            raise TypeError(
                "Reproducible needs a training_step that takes a batch, not an iterator"
            )
        if trainer.overfit_batches:
            raise ValueError("overfit_batches depends on the split. Train on a Subset instead")
        size, shuffle = _loaders.size_and_shuffle(theirs, getattr(theirs, "batch_sampler", None))
        ranks = trainer.distributed_sampler_kwargs or {"rank": 0, "num_replicas": 1}
        loader = iso.Loader(
            theirs.dataset,
            size * trainer.accumulate_grad_batches * ranks["num_replicas"],
            size,
            seed=self.seed,
            shuffle=shuffle,
            rank=ranks["rank"],
            world_size=ranks["num_replicas"],
            leave=self.leave,
            **_loaders.options_of(theirs),
        )
        if self.checkpoint is not None:
            _loaders.check_resume(self.checkpoint["isodrop"], loader)
            self.checkpoint = None
        accumulation = {"accumulation": loader.micro_batches_per_step}
        trainer._isodrop = _loaders.shape_of_run(loader) | accumulation
        return _Batches(trainer, loader, self.places)

    def _training_step(self, original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        iso.set_batch(self.module, *self.places[True])
        return self._in_scope("step", original, *args, **kwargs)

    def _note_evaluation(self, batch: Any, samples: Any) -> Any:
        self.places[False] = 0, samples
        return batch

    def _evaluation_step(self, original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        result = self._in_scope("step", original, *args, **kwargs)
        self.places.pop(False, None)  # the next batch may be from a loader without indices
        return result

    def _in_scope(self, name: str, original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        if (place := self.places.get(self.trainer.training)) is None:
            return original(*args, **kwargs)
        name = name if self.trainer.training else f"evaluation {name}"
        with iso.scope(name, *place, seed=self.seed, leave=self.leave):
            return original(*args, **kwargs)


class _Untouched:
    """Hides the training loader from Lightning, whose own sampler would always shuffle."""

    def __init__(self, request: Callable[[], Any]) -> None:
        self.loader = request()

    def __iter__(self) -> Iterator[Any]:
        """Lightning checks that it is iterable."""
        return iter(())


class _Batches:
    """What Lightning trains on. It stops reading after len() batches."""

    def __init__(self, trainer: Any, loader: iso.Loader, places: dict[bool, Any]) -> None:
        self.trainer, self.loader, self.places = trainer, loader, places
        self.dataset, self.batch_size = loader.dataset, loader.micro_batch_size

    def __len__(self) -> int:
        return self.loader.steps_per_epoch * self.loader.micro_batches_per_step

    def __iter__(self) -> Iterator[Any]:
        trainer, accumulation = self.trainer, self.loader.micro_batches_per_step
        # global_step would count a step once for each optimizer.
        done = trainer.fit_loop.epoch_loop.batch_progress.total.processed
        is_cut = trainer.num_training_batches % accumulation and not trainer.fast_dev_run
        if is_cut or done % accumulation:
            raise ValueError(
                "Reproducible needs every epoch to end with a whole step. Make limit_train_batches "
                "a multiple of accumulate_grad_batches, and end no epoch within a step"
            )
        for step, samples, batch in _loaders.from_step(self.loader, done // accumulation):
            if trainer.accumulate_grad_batches != accumulation:
                raise ValueError(
                    "accumulate_grad_batches has changed, and with it the global batch size, which "
                    "Reproducible needs to be constant. Remove the GradientAccumulationScheduler"
                )
            self.places[True] = step, samples
            yield batch

    # Lightning warns of a resume within an epoch unless the loader has these two methods. They have
    # nothing to save, since the step alone decides the next batch.
    def state_dict(self) -> dict[str, Any]:
        return {}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        pass
