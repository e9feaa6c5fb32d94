"""prepare: Transformers' Trainer and TRL's SFTTrainer get the same random numbers on any split."""

import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeVar, cast

import torch
from torch.utils.data import DataLoader, IterableDataset
from transformers import Trainer

import isodrop.torch as iso

from . import _loaders, _tokens

__all__ = ["prepare"]

AnyTrainer = TypeVar("AnyTrainer", bound=Trainer)


def prepare(trainer: AnyTrainer, seed: int = 0, *, leave: bool = False) -> AnyTrainer:
    """Makes a Trainer's random numbers independent of the device and the split.

    They then depend on the seed, the dataset and the global batch size. Call it once, before train.
    It changes the trainer in place, and returns it: it converts the model, loads the training data
    with an isodrop.torch.Loader, and runs each step in a scope. leave=True accepts numbers that
    depend on the split in those scopes, but not within the converted model.

    It raises ValueError for several GPUs in one process, any parallelism but data parallelism,
    batches grouped by length, auto_find_batch_size, ignore_data_skip and split_batches. Training
    raises an error for an iterable dataset, a custom sampler, and a resume with another global
    batch size or length of the dataset, or from a checkpoint made without isodrop.
    """
    if not isinstance(trainer, Trainer):
        raise TypeError(f"trainer: a {type(trainer).__name__} is not a transformers.Trainer")
    if "_isodrop" in vars(trainer):
        raise ValueError("trainer: it is prepared already. Call prepare once")
    _check(trainer)
    iso.convert(cast(torch.nn.Module, trainer.model), seed)
    hooks = vars(trainer)["_isodrop"] = _Hooks(trainer, seed, leave)
    by_name: dict[str, Callable[..., Any]] = {
        "get_train_dataloader": hooks.training_data,
        "get_eval_dataloader": hooks.evaluation_data,
        "get_test_dataloader": hooks.evaluation_data,
        "training_step": hooks.training_step,
        "prediction_step": hooks.prediction_step,
    }
    for name, hook in by_name.items():
        setattr(trainer, name, functools.partial(hook, getattr(trainer, name)))
    return trainer


def _check(trainer: Any) -> None:
    args = trainer.args
    order = getattr(args, "train_sampling_strategy", "random")
    data_parallel = args.train_batch_size * args.gradient_accumulation_steps * args.world_size
    for is_refused, message in [
        (
            args.n_gpu > 1,
            "one process would spread each batch over several GPUs. Start one for each with "
            "torchrun, or choose one GPU with CUDA_VISIBLE_DEVICES",
        ),
        (
            order not in ("random", "sequential"),
            f"train_sampling_strategy='{order}' makes batches that depend on the split. Use "
            "'random' or 'sequential'",
        ),
        (
            args.auto_find_batch_size,
            "auto_find_batch_size would change the global batch size. Turn it off",
        ),
        (
            args.ignore_data_skip,
            "ignore_data_skip would repeat data. Turn it off: a resume now skips at no cost",
        ),
        (
            trainer.accelerator.split_batches,
            "split_batches hides the global batch size. Turn it off, and divide "
            "per_device_train_batch_size by the number of processes",
        ),
        (
            args.n_gpu <= 1 and trainer.get_total_train_batch_size(args) != data_parallel,
            "it supports only data parallelism. For tensor, context or sequence parallelism, write "
            "a loop with Loader and set_batch",
        ),
    ]:
        if is_refused:
            raise ValueError(f"isodrop cannot make this Trainer reproducible: {message}")


class _Place(NamedTuple):
    """The arguments of set_batch for one batch.

    It is stored as an attribute of the batch. An entry of the dict would be passed to the model.
    """

    step: int
    samples: Any
    positions: torch.Tensor | None = None


class _Batch(dict[str, Any]):
    """A dict that can have attributes."""


def _placed(batch: Any, place: _Place) -> Any:
    batch = batch if hasattr(batch, "__dict__") else _Batch(batch)
    batch.isodrop_place = place
    return batch


class _Hooks:
    """Replacements for the trainer's methods. Each gets the original as its first argument."""

    def __init__(self, trainer: Any, seed: int, leave: bool) -> None:
        self.trainer, self.seed, self.leave = trainer, seed, leave
        self.persistent: dict[object, object] = {}

    def training_data(self, original: Callable[[], Any]) -> DataLoader[Any]:
        trainer, args, theirs = self.trainer, self.trainer.args, original()
        _check(trainer)
        size, shuffle = _loaders.size_and_shuffle(theirs, _loaders.unsharded(theirs))
        options = _loaders.options_of(theirs)
        options["collate_fn"] = _tokens.Collator(theirs.collate_fn, self.leave)
        loader = iso.Loader(
            theirs.dataset,
            size * args.gradient_accumulation_steps * args.world_size,
            size,
            seed=self.seed if args.data_seed is None else args.data_seed,
            shuffle=shuffle,
            rank=args.process_index,
            world_size=args.world_size,
            leave=self.leave,
            **options,
        )
        iso.convert(trainer.model, self.seed)  # model_init may have built another by now
        return _Batches(_Epoch(trainer, loader))

    def training_step(
        self, original: Callable[..., Any], model: Any, inputs: Any, *args: Any, **kwargs: Any
    ) -> Any:
        place = getattr(inputs, "isodrop_place", None)
        if place is None or place.step != self.trainer.state.global_step:
            raise RuntimeError(
                "training_step did not get this step's batch from get_train_dataloader, so isodrop "
                "cannot tell its samples. Pass the batches on as they are, without copying"
            )
        step, samples, positions = place
        iso.set_batch(self.trainer.model, step, samples, positions=positions)
        with iso.scope(
            "step", step, samples, seed=self.seed, leave=self.leave, positions=positions
        ):
            return original(model, inputs, *args, **kwargs)

    def evaluation_data(self, original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        theirs = original(*args, **kwargs)
        if not _loaders.is_indexed(theirs):
            _loaders.warn_of_evaluation()
            return theirs
        if theirs in self.persistent:
            return self.persistent[theirs]
        scoped = _loaders.for_evaluation(theirs, _loaders.unsharded(theirs), self.seed, self.leave)
        ours = _loaders.Evaluation(
            self.trainer.accelerator.prepare(scoped),
            theirs.dataset,
            lambda batch, samples: _placed(batch, _Place(0, samples)),
        )
        if theirs.persistent_workers:
            self.persistent[theirs] = ours
        return ours

    def prediction_step(
        self, original: Callable[..., Any], model: Any, inputs: Any, *args: Any, **kwargs: Any
    ) -> Any:
        if (place := getattr(inputs, "isodrop_place", None)) is None:
            return original(model, inputs, *args, **kwargs)
        with iso.scope("evaluation step", 0, place.samples, seed=self.seed, leave=self.leave):
            return original(model, inputs, *args, **kwargs)


class _Epoch(IterableDataset[Any]):
    """An epoch's worth of micro-batches, from the trainer's present step on."""

    def __init__(self, trainer: Any, loader: iso.Loader) -> None:
        self.trainer, self.loader = trainer, loader

    def __len__(self) -> int:
        """Trainer reports it as the number of examples."""
        return self.loader.steps_per_epoch * self.loader.batch_size

    def __iter__(self) -> Iterator[Any]:
        """Used when training resumes within an epoch.

        The trainer then reads and discards the epoch's earlier batches. They are yielded as None,
        so that nothing is fetched for them.
        """
        done = self.trainer.state.global_step % self.loader.steps_per_epoch
        skipped = itertools.repeat(None, done * self.loader.micro_batches_per_step)
        return itertools.chain(skipped, self.batches())

    def batches(self) -> Iterator[Any]:
        loader, state = self.loader, self.trainer.state
        if state.global_step:
            _loaders.check_resume(state.stateful_callbacks.get("isodrop"), loader)
        state.stateful_callbacks["isodrop"] = _loaders.shape_of_run(loader)  # for checkpoints
        config = getattr(self.trainer.model, "config", None)
        for step, samples, (batch, layout) in _loaders.from_step(loader, state.global_step):
            if layout.positions is not None and getattr(config, "is_encoder_decoder", False):
                raise ValueError("isodrop needs an encoder-decoder's rows padded on the right")
            yield _placed(batch, _Place(step, layout.samples(samples), layout.positions))


class _Batches(DataLoader[Any]):
    """What the trainer gets as its training DataLoader.

    It must be a real DataLoader: to resume, Accelerate builds a new one over its dataset, which
    then calls _Epoch.__iter__.
    """

    def __init__(self, epoch: _Epoch) -> None:
        super().__init__(epoch, None, collate_fn=lambda batch: batch, generator=torch.Generator())
        self.epoch = epoch

    def __len__(self) -> int:
        return self.epoch.loader.steps_per_epoch * self.epoch.loader.micro_batches_per_step

    def __iter__(self) -> Any:
        return itertools.islice(self.epoch.batches(), len(self))
