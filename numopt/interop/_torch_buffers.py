"""The buffers of a closure's modules. A step counts as one batch, however many trials it takes."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

_NORMS = (
    *(nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d, nn.SyncBatchNorm),
    *(nn.InstanceNorm1d, nn.InstanceNorm2d, nn.InstanceNorm3d),
)
_Saved = dict[tuple[nn.Module, str], tuple[Tensor, Tensor]]  # a buffer, and a copy of its values


class Buffers:
    """Their values before and after the first call of the closure."""

    def __init__(self) -> None:
        self._modules: set[nn.Module] = set()
        self._before: _Saved = {}
        self._after: _Saved = {}

    def note(self, module: nn.Module) -> None:
        """Before a module runs. The parts of a scripted module do not announce themselves."""
        if module not in self._modules:
            self._modules.add(module)
            self._before |= _saved(module)
            for child in module.children():
                self.note(child)

    def end_first_call(self) -> None:
        """From now on, only the modules whose buffers the call changed need attention."""
        for module in self._modules:
            after = _saved(module)
            before = {key: self._before.pop(key) for key in after if key in self._before}
            if not all(k in before and torch.equal(before[k][1], after[k][1]) for k in after):
                self._before |= before
                self._after |= after

    def rewind(self) -> None:
        """Put back the values from before the step."""
        _restore(self._before)

    def advance(self, at_start: Callable[[], object], at_end: Callable[[], object]) -> None:
        """Leave the buffers as the first call did, with running statistics for the new weights.

        One step can change the weights as much as an epoch of SGD, so an average over earlier
        steps describes another network. The same batch is run at the start and at the end of the
        step, and the average is shifted and scaled as that batch's statistics are. The batch then
        joins it with the module's momentum, or as an equal while few have been seen.
        """
        norms = [module for module, name in self._before if name == "running_var"]
        norms = [module for module in norms if _is_norm(module)]
        results = {}
        if norms:
            zeros = [torch.zeros_like(_statistics(norm)) for norm in norms]
            starts = self._run(at_start, norms, zeros)
            ends = self._run(at_end, norms, zeros)
            agains = self._run(at_end, norms, ends)
            counts = [int(getattr(norm, "num_batches_tracked", 0)) for norm in norms]
            self.rewind()
            for norm, *measured in zip(norms, starts, ends, agains, counts, strict=True):
                results[norm] = _carried(norm, *measured)
        _restore(self._after)
        for norm, statistics in results.items():
            _set_statistics(norm, statistics)

    def _run(
        self, call: Callable[[], object], norms: list[nn.Module], statistics: list[Tensor]
    ) -> list[Tensor]:
        """The running statistics after a call that starts from these."""
        self.rewind()
        for norm, values in zip(norms, statistics, strict=True):
            _set_statistics(norm, values)
        call()
        return [_statistics(norm) for norm in norms]


def _carried(norm: nn.Module, start: Tensor, end: Tensor, again: Tensor, count: int) -> Tensor:
    """The running statistics of a norm, carried to the end of the step.

    A call turns running statistics r into (1 - m)r + ms, where s are the batch's. From zero it
    gives ms, which are `start` and `end`, and a second call gives `again` = (2 - m)ms. That shows
    m however often the closure runs the norm, and in a traced module, which does not tell it.
    """
    momentum = float(2 - again[1].sum() / end[1].sum())
    if not momentum > 0:  # the norm saw only constants
        return _statistics(norm)
    mean, variance = _statistics(norm)
    start, end = start / momentum, end / momentum
    growth = torch.where(start[1] > 0, end[1] / start[1], 1.0)
    carried = torch.stack([mean + end[0] - start[0], variance * growth])
    earlier = int(getattr(norm, "num_batches_tracked", 0))
    return torch.lerp(carried, end, max(momentum, 1 - earlier / max(count, 1)))


def _is_norm(module: nn.Module) -> bool:
    scripted_from = getattr(module, "original_name", None)
    return isinstance(module, _NORMS) or scripted_from in [kind.__name__ for kind in _NORMS]


def _statistics(norm: nn.Module) -> Tensor:
    both = torch.stack([norm.running_mean, norm.running_var])
    return both.to(torch.promote_types(both.dtype, torch.float32))


def _set_statistics(norm: nn.Module, statistics: Tensor) -> None:
    norm.running_mean.copy_(statistics[0])
    norm.running_var.copy_(statistics[1])


def _saved(module: nn.Module) -> _Saved:
    return {
        (module, name): (buffer, buffer.detach().clone())
        for name, buffer in module.named_buffers(recurse=False)
        if not nn.parameter.is_lazy(buffer) and buffer.layout == torch.strided
    }


def _restore(saved: _Saved) -> None:
    """A module may have written into its buffer, resized it or bound the name to another."""
    for (module, name), (buffer, values) in saved.items():
        buffer.data = values.clone()
        setattr(module, name, buffer)
