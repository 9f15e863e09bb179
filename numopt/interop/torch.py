"""Martens' Hessian-free method as a PyTorch optimizer."""

import math
from collections.abc import Iterable
from typing import Any

import torch

from numopt import loops, steps
from numopt.backend import Array
from numopt.interop._torch_call import Closure
from numopt.interop._torch_closure import ClosureProblem
from numopt.models import Model
from numopt.options import check_count, check_range
from numopt.state import State

__all__ = ["HessianFree"]

_DAMPING_RANGE = 1e-8, 1e12
_SHARED = "damping", "max_products"  # one solve moves all the groups, so these cannot differ
_FOREIGN = {"lr", "momentum", "dampening", "nesterov", "betas", "eps", "amsgrad", "maximize"}


class HessianFree(torch.optim.Optimizer):
    """Train any module with no learning rate, by numopt's damped CG and line search.

    The curvature is the Gauss-Newton matrix through the module's outputs, or through those that
    the closure names. If there are none, it is the exact Hessian. Where autograd has no second
    derivative, it comes from differences of the gradient.

    Parameters
    ----------
    params : iterable
        Parameters, or groups of them. One step moves them all together, so only `weight_decay`
        may differ from group to group.
    damping : float
        The first λ. It then follows how well the model predicts.
    max_products : int
        The most curvature products in one step.
    weight_decay : float
        The weight of the penalty ½‖w‖².

    References
    ----------
    J. Martens, "Deep learning via Hessian-free optimization", ICML 2010.

    Examples
    --------
    >>> module, x = torch.nn.Linear(1, 1), torch.arange(4.0)[:, None]
    >>> optimizer = HessianFree(module.parameters())
    >>> def closure():
    ...     outputs = module(x)
    ...     return torch.nn.functional.mse_loss(outputs, 2 * x + 1), outputs
    >>> losses = [optimizer.step(closure) for _ in range(15)]
    >>> round(module.weight.item(), 3), round(module.bias.item(), 3)
    (2.0, 1.0)
    """

    def __init__(
        self,
        params: Iterable[Any],
        damping: float = 1.0,
        max_products: int = 50,
        weight_decay: float = 0.0,
    ) -> None:
        defaults = {"damping": damping, "max_products": max_products, "weight_decay": weight_decay}
        _check_groups([defaults])
        super().__init__(params, defaults)

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        """Add parameters, which share the present damping and limit on products.

        Parameters
        ----------
        param_group : dict
            ``params``, and optionally their own ``weight_decay``.

        Raises
        ------
        ValueError
            If the group has an option that cannot be honoured, such as ``lr``.
        """
        if foreign := sorted(_FOREIGN & param_group.keys()):
            raise ValueError(
                f"HessianFree has no {foreign[0]}; a group can have only its own weight_decay"
            )
        first = self.param_groups[0] if self.param_groups else self.defaults
        group = self.defaults | {name: first[name] for name in _SHARED} | param_group
        _check_groups([*self.param_groups, group])
        super().add_param_group(group)

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Go on from a saved state.

        Parameters
        ----------
        state_dict : dict
            What `state_dict` returned. Its first group gives the settings that all groups share.
        """
        super().load_state_dict(state_dict)
        for group in self.param_groups:
            group.update({name: self.param_groups[0][name] for name in _SHARED})

    def step(self, closure: Closure | None = None) -> Any:
        """Take one step. The loss on this batch, with its weight decay, never rises.

        Parameters
        ----------
        closure : callable
            Returns the loss on one batch, or ``(loss, outputs)``. It may call ``backward``, as
            for ``torch.optim.LBFGS``, but it need not. It is called several times.

        Returns
        -------
        Tensor or float
            The loss that the closure returned before the step.

        Raises
        ------
        ValueError
            If the closure gives no gradient, or the loss or the gradient is not finite. After
            any exception the weights and the buffers are as they were.
        """
        if closure is None:
            raise TypeError("step needs a closure that returns the loss, or (loss, outputs)")
        _check_groups(self.param_groups)
        damping, max_products = (self.param_groups[0][name] for name in _SHARED)
        problem = ClosureProblem(self.param_groups, closure)
        try:
            earlier = problem.flat(
                self.state[p].get("solution", torch.zeros_like(p)) for p in problem.parameters
            )
            x, new_damping, solution = _one_step(problem, damping, earlier, max_products)
            if (clamped := problem.clamped).any():  # the step counted on moves that are barred
                problem.abandon()
                problem = ClosureProblem(self.param_groups, closure)
                problem.hold(clamped)
                x, new_damping, solution = _one_step(problem, damping, earlier, max_products)
            problem.finish(x)
        except BaseException:  # trials move the parameters, and an interrupt must not leave them
            problem.abandon()
            raise
        for group in self.param_groups:
            group["damping"] = min(max(new_damping, _DAMPING_RANGE[0]), _DAMPING_RANGE[1])
        for parameter, part in zip(problem.parameters, problem.parts(solution), strict=True):
            self.state[parameter]["solution"] = part.nan_to_num(0.0, 0.0, 0.0)
        return problem.first_loss


def _one_step(
    problem: ClosureProblem, damping: float, solution: Array, max_products: int
) -> tuple[Array, float, Array]:
    """The next point and damping, and the solution of CG, at which the next solve starts."""
    solve = steps.HessianFree(max_products=max_products)
    memory = {"step.solution": problem.free * solution}
    last = State(problem.x, math.nan, None, damping=damping, memory=memory)
    # Only the start needs a model, since the next step brings another batch.
    model = Model(problem.g, lambda: problem.product, problem.x)
    states = loops.hessian_free(problem.value, lambda x: model, solve, last)
    next(states)
    state = next(states, None)
    if state is None:
        return problem.x, 1.5 * damping, solve.solution
    if state.step and state.step.kind in ("negative curvature", "cauchy"):
        return state.x, 1.5 * damping, solve.solution  # it did not make the Hessian definite
    return state.x, state.damping or damping, solve.solution


def _check_groups(groups: list[dict[str, Any]]) -> None:
    for group in groups:
        check_range("damping", group["damping"], 1e-300)
        check_count("max_products", group["max_products"])
        check_range("weight_decay", group["weight_decay"], 0)
        for name in _SHARED:
            if group[name] != groups[0][name]:
                raise ValueError(
                    f"all groups must have the same {name}, since one step moves them together, "
                    f"but they have {groups[0][name]} and {group[name]}"
                )
