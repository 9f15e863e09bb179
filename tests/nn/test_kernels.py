import numpy as np
import pytest
import scipy.signal
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from nn.kernels import Stage, cpu, im2col, selection


def test_reference_convolution_and_pooling(on):
    image, kernel = np.arange(1, 10).reshape(1, 3, 3, 1), np.reshape([1, 2, 3, 4], (2, 2, 1, 1))
    y, _ = im2col.convolve(on(image), on(kernel), on([0]), Stage(padding=0))
    assert_array_equal(on.host(y).squeeze(), [[37, 47], [67, 77]])
    image = [[39, 33, 41, 33], [46, 26, 32, 22], [2, 30, 14, 2], [35, 4, 28, 8]]
    y, _ = selection.max_pool(on(np.reshape(image, (1, 4, 4, 1))), 2, 2)
    assert_array_equal(on.host(y).squeeze(), [[46, 41], [35, 28]])
    y = selection.Means((1, 4, 4, 1), 2, 2).select(on(np.reshape(image, (1, 4, 4, 1))))
    assert_array_equal(on.host(y).squeeze(), [[36, 32], [17.75, 13]])


@given(
    seed=st.integers(0, 999),
    size=st.integers(1, 4),
    stage=st.builds(Stage, st.integers(0, 3), stride=st.integers(1, 3), dilation=st.integers(1, 2)),
)
def test_im2col_is_cross_correlation_and_col2im_its_adjoint(on, seed, size, stage):
    rng = np.random.default_rng(seed)
    x, weights = rng.normal(size=(2, 7, 9, 3)), rng.normal(size=(size, size, 3, 2))
    y, _ = im2col.convolve(on(x), on(weights), on([0, 0]), stage)
    padded = np.pad(x[1], [(stage.padding,) * 2, (stage.padding,) * 2, (0, 0)])
    dilated = np.zeros((*2 * [stage.dilation * (size - 1) + 1], 3))
    dilated[:: stage.dilation, :: stage.dilation] = weights[..., 1]
    direct = scipy.signal.correlate(padded, dilated, "valid", "direct")
    assert_allclose(on.host(y)[1, ..., 1], direct[:: stage.stride, :: stage.stride, 0], atol=1e-12)
    patches = on.host(im2col.im2col(on(x), size, stage))
    u = rng.normal(size=patches.shape)
    back = on.host(im2col.col2im(on(u), x.shape, size, stage))
    assert_allclose(np.vdot(patches, u), np.vdot(x, back))
    drawn = on.host(im2col.some_patches(on(x), size, stage, 10**6, rng))
    assert sorted(map(tuple, drawn)) == sorted(map(tuple, patches.reshape(drawn.shape)))


def test_a_blank_patch_gives_exactly_zero_beside_a_lit_one():
    """Otherwise rounding would decide where the ReLU passes, on any image with a background."""
    rng = np.random.default_rng(0)
    x = rng.random((4, 12, 12, 16), np.float32) * (rng.random((4, 12, 12, 1)) < 0.1)
    weights, bias = rng.normal(size=(3, 3, 16, 8)).astype(np.float32), np.zeros(8, np.float32)
    tuned, plain = (kernels.convolve(x, weights, bias, Stage(1))[0] for kernels in (cpu, im2col))
    assert_array_equal(tuned == 0, plain == 0)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("shape", "size", "filters", "stage"),
    [
        ((3, 28, 28, 1), 5, 32, Stage(2, True, 2)),
        ((2, 9, 13, 3), 5, 7, Stage(2, True, 2)),
        ((1, 7, 7, 64), 3, 64, Stage(1, True, 2)),
        ((2, 31, 30, 32), 3, 20, Stage(1, True, 1)),  # several bands
        ((2, 6, 5, 50), 3, 70, Stage(0, False, 2)),  # ragged groups of channels and of filters
        ((2, 10, 11, 5), 2, 3, Stage(3, True, 3)),  # padding wider than the filter
        ((4, 1, 1, 5), 3, 1, Stage(1, False, 1)),  # rows narrower than a vector
        ((1, 26, 25, 17), 1, 2, Stage(0, True, 12)),  # more places than an int8 can name
        ((1, 2, 1200, 32), 3, 130, Stage(1, True, 2)),  # offsets past 16 bits
        ((5, 9, 7, 20), 3, 24, Stage(2, False, 1)),  # Winograd tiles that overhang
        ((2, 11, 12, 3), 3, 17, Stage(1, True, 2, stride=2)),
        ((2, 11, 12, 16), 3, 5, Stage(2, True, 2, dilation=2)),
        ((2, 14, 9, 2), 2, 33, Stage(0, False, 1, stride=3, dilation=2)),
        ((2, 5, 4, 1), 2, 4, Stage(3, True, 2)),
    ],
)
def test_tuned_kernels_match_im2col(dtype, shape, size, filters, stage):
    """Small integers make every sum exact, and make ties and exact zeros common."""
    rng = np.random.default_rng(0)

    def draw(*shape):
        return rng.integers(-2, 3, shape).astype(dtype)

    x, other_x = draw(2, *shape)
    weights, other_weights = draw(2, size, size, shape[3], filters)
    bias, results = draw(filters), []
    error = draw(*im2col.convolve(x, weights, bias, stage)[0].shape)
    for kernels in im2col, cpu:
        y, frozen = kernels.convolve(np.asfortranarray(x), weights, bias, stage)
        results.append(
            [
                y,
                frozen.apply(other_x, other_weights, bias),
                frozen.apply(other_x, weights, None),
                *frozen.parameter_adjoint(other_x, error),
                frozen.input_adjoint(other_weights, error),
                frozen.output_errors(error).T @ frozen.output_errors(error),
            ]
        )
    for expected, actual in zip(*results, strict=True):
        assert_array_equal(actual, expected, strict=True)


@pytest.mark.parametrize("kernels", [im2col, cpu])
@pytest.mark.parametrize("place", range(4))
def test_nan_is_not_hidden_by_pooling_or_relu(kernels, place):
    x = np.ones((2, 2, 2, 1), np.float32)
    x[0].flat[place] = np.nan
    one = np.ones((1, 1, 1, 1), np.float32)
    y, _ = kernels.convolve(x, one, one.ravel(), Stage(0, True, 2))
    assert_array_equal(y.ravel(), [np.nan, 2])
