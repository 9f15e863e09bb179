"""`minimize` solves the PyTorch function that the user wrote."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

import numopt


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


def test_a_function_of_single_precision_tensors():
    A, b = torch.randn(30, 4), torch.randn(30)
    result = numopt.minimize(lambda x: ((A @ x - b) ** 2).sum(), torch.zeros(4, requires_grad=True))
    assert result.success
    assert_allclose(result.x, np.linalg.lstsq(A, b)[0], atol=1e-3)


@pytest.mark.parametrize("method", [None, "BFGS", "L-BFGS-B", "trust-ncg"])
def test_an_operation_without_a_second_derivative(method):
    beacons = torch.tensor([[0.0, 0], [6, 1], [1, 7], [-4, 3]], dtype=torch.float64)
    ranges = torch.linalg.norm(beacons - torch.tensor([1.5, 2.5]), dim=1)
    result = numopt.minimize(
        lambda p: ((torch.cdist(p[None], beacons)[0] - ranges) ** 2).sum(),
        torch.ones(2),
        method=method,
    )
    assert result.success
    assert_allclose(result.x, [1.5, 2.5], rtol=0, atol=1e-4)


@pytest.mark.parametrize("is_marked", [True, False])
def test_a_function_that_can_be_differentiated_once(is_marked):
    def slope(ctx, error):
        x = ctx.saved_tensors[0].detach()
        return error * (4 * (x - 2) ** 3 + 4 * x)

    class Quartic(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return (x - 2) ** 4 + 2 * x**2

        backward = staticmethod(
            torch.autograd.function.once_differentiable(slope) if is_marked else slope
        )

    result = numopt.minimize(lambda x: Quartic.apply(x).sum(), torch.tensor([0.0, 0.3, 3.0]))
    assert result.success
    assert_allclose(result.x, 1, atol=1e-4)


def test_seeded_random_numbers_are_the_functions_own():
    def target(like):
        return torch.rand(3, dtype=like.dtype, generator=torch.Generator().manual_seed(1))

    x0 = torch.zeros(3)
    result = numopt.minimize(lambda x: ((x - target(x)) ** 2).sum(), x0)
    assert result.success
    assert_allclose(result.x, target(x0), atol=1e-3)


def test_double_precision_tensors_with_a_single_precision_start():
    A, b = torch.randn(30, 4).double(), torch.randn(30).double()
    result = numopt.minimize(lambda x: ((A @ x - b) ** 2).sum(), torch.zeros(4))
    assert result.success
    assert_allclose(result.x, np.linalg.lstsq(A, b)[0], atol=1e-8)


def test_an_error_of_the_function_passes():
    with pytest.raises(RuntimeError, match="size"):
        numopt.minimize(lambda x: x @ torch.ones(3), torch.zeros(2))
