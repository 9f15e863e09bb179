"""From the `method` that a user gives to the stages of a run."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, TypeAlias

from nn.training.methods import METHODS
from nn.training.trainer import Trainer
from numopt.options import check_count, check_range, choose

MethodChoice: TypeAlias = str | Sequence[Sequence[Any]] | None

EPOCHS, LEAST_STEPS = 10, 600  # of a mini-batch method, by default


class Stage(NamedTuple):
    """One method, for some epochs."""

    trainer: Trainer
    options: Mapping[str, Any]
    epochs: int
    batches: int  # in an epoch
    sample_size: int


def stages(
    method: MethodChoice,
    epochs: int | None,
    options: Mapping[str, Any] | None,
    batch_size: int | None,
    sample_size: int | None,
    count: int,
    saved_options: Sequence[Mapping[str, Any]] = (),
) -> list[Stage]:
    """A name gives one stage, and a list of (name, epochs) or (name, epochs, options) several.

    The `saved_options` of each stage of a resumed run take the place of today's defaults.
    """
    saved = iter(saved_options)
    for name, value in ("batch_size", batch_size), ("sample_size", sample_size):
        check_count(name, 1 if value is None else value)

    def stage(name: str, epochs: int | None, options: Mapping[str, Any] | None = None) -> Stage:
        trainer = choose("method", name, METHODS | {"hybrid": METHODS["kfac"]})
        options = {key: value for key, value in (options or {}).items() if value is not None}
        if unknown := options.keys() - trainer.option_names:
            known = sorted(trainer.option_names)
            raise ValueError(f"{trainer.name} takes the options {known}, not {unknown}")
        if trainer.name == "kfac":
            check_count("factor_interval", options.get("factor_interval", 1))
            for key in options.keys() & {"damping", "trust"}:
                check_range(key, options[key], 1e-30)
        options = {**next(saved, trainer.defaults), **options}
        if not options.get("average", True):
            trainer = replace(trainer, is_averaged=False)
        batches = -(-count // (batch_size or trainer.batch_size or count))
        if epochs is None:
            epochs = trainer.epochs or max(EPOCHS, -(-LEAST_STEPS // batches))
        check_count("epochs", epochs, least=0)
        size = sample_size or trainer.sample_size
        return Stage(trainer, {**trainer.defaults, **options}, epochs, batches, size)

    if method is None or isinstance(method, str):
        first = stage(method or "kfac", epochs, options)
        if str(method).lower() != "hybrid":
            return [first]
        early = -(-first.epochs // 3)  # curvature pays most while the loss is far from its floor
        return [first._replace(epochs=early), stage("nesterov", first.epochs - early)]
    is_listed = isinstance(method, list | tuple) and method
    if not (is_listed and all(isinstance(s, list | tuple) and len(s) in (2, 3) for s in method)):
        raise ValueError(f"method must be a name or a list of (name, epochs), not {method!r}")
    if epochs is not None or options:
        raise ValueError("in a list of methods, each gives its own: (name, epochs, options)")
    return [stage(*entry) for entry in method]
