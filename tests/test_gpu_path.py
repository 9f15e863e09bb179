"""What is particular to CuPy: waits, fused kernels, moves between devices, and its errors."""

import ast
import importlib.util
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import nn
import numopt
from nn.kernels import Stage, cuda, im2col
from numopt.backend import DeviceAdvice, fused, to_device, to_numpy
from numopt.batch.levenberg_marquardt import iterate

pytestmark = pytest.mark.cupy

ROOT, RNG = Path(__file__).parents[1], np.random.default_rng(0)
SMALL = nn.Sequential([nn.Conv2D(4), nn.ReLU(), nn.MaxPool2D(), nn.Dense(3)], (6, 6, 1))
X, Y = RNG.random((64, 6, 6, 1), np.float32), RNG.integers(3, size=64)


FEW_SCALARS = 64  # in bytes


def far(values):
    return to_device(np.asarray(values), "cuda")


@pytest.fixture
def cupy(need_gpu):
    need_gpu()
    return importlib.import_module("cupy")


@pytest.fixture
def emulator():
    return sys.modules.get("tests.cupy_on_cpu") or pytest.skip("only `make test-cupy` can count")


@pytest.fixture
def reads(emulator):
    """The bytes of each transfer for which the host would wait for a GPU."""
    with emulator.waiting() as sizes:
        yield sizes


@pytest.fixture
def D(cupy):
    return cupy.asarray(np.geomspace(1, 1e6, 500))


def test_the_emulator_counts_what_cupy_does(emulator, reads, cupy):
    emulator.counts.clear()
    with emulator.recording() as launches:
        x = cupy.asarray(np.arange(300.0))
        assert float((x * x).sum()) == 299 * 300 * 599 / 6
    assert [launch.reduced for launch in launches] == [0, 300]
    assert [emulator.counts[name] for name in ("uploads", "launches", "waits")] == [1, 2, 1]
    x.get()
    assert reads == [8, 2400]


def reads_per_iteration(reads, run, short=10, long=30):
    """What a run costs at its start and its end cancels."""
    counts = []
    for iterations in short, long:
        reads.clear()
        run(iterations)
        counts.append(len(reads))
        assert max(reads) <= FEW_SCALARS, "an array crossed to the host"
    return (counts[1] - counts[0]) / (long - short)


@pytest.mark.parametrize("is_fused", [False, True], ids=["plain", "fused"])
@pytest.mark.parametrize("is_preconditioned", [False, True], ids=["alone", "preconditioned"])
def test_cg_reads_only_its_inner_products(reads, D, monkeypatch, is_preconditioned, is_fused):
    monkeypatch.setenv("NUMOPT_FUSED", str(int(is_fused)))
    M = (lambda v: v / D**0.1) if is_preconditioned else None
    count = reads_per_iteration(reads, lambda k: numopt.cg(lambda v: D * v, D, maxiter=k, M=M))
    assert count == (3 if is_preconditioned else 2)  # pᵀAp, rᵀr and rᵀM⁻¹r


@pytest.mark.parametrize(
    ("method", "count"), [("newton-cg", 2), ("trust-ncg", 2), ("modified-cg", 3)]
)
def test_inner_solves_read_a_few_scalars_per_product(reads, D, method, count):
    def run(products):
        result = numopt.minimize(
            lambda x: (D * x - 2) @ x / 2,
            1e3 + 0 * D,
            method=method,
            jac=lambda x: D * x - 1,
            hessp=lambda x, v: D * v,
            options={"maxiter": 1, "max_products": products, "forcing": 0.0, **extra[method]},
        )
        assert result.nhev >= products

    extra = {
        "newton-cg": {},
        "trust-ncg": {"initial_trust_radius": 1e9},
        "modified-cg": {"initial_damping": 1e-12},
    }
    assert reads_per_iteration(reads, run) == count


def test_no_vector_crosses_in_a_whole_solve(reads, D):
    f = numopt.functions.rastrigin
    for method in "trust-ncg", "trust-krylov", "l-bfgs-b":
        assert numopt.minimize(
            f, D / 1e7, (), method, f.grad, hessp=f.hessp, bounds=[(-1, 1)]
        ).success
    assert max(reads) <= FEW_SCALARS
    assert len(reads) < 2000


@pytest.mark.parametrize("method", ["kfac", "adam", "nesterov"])
def test_a_training_step_reads_once(reads, method):
    def run(steps):
        nn.train(SMALL, far(X), far(Y), method, steps // 2, batch_size=32, progress=False)

    assert reads_per_iteration(reads, run, 10, 90) == 1


@pytest.mark.parametrize(("method", "count"), [("newton-cg", 2), ("hessian-free", 3)])
def test_training_reads_no_more_than_cg(reads, method, count, monkeypatch):
    monkeypatch.setattr("numopt.steps.hessian_free.PROGRESS", 0)

    def run(products):
        options = {"max_products": products} | ({"forcing": 0.0} if method == "newton-cg" else {})
        result = nn.train(
            SMALL,
            far(X),
            far(Y),
            method,
            1,
            progress=False,
            options=options | {"initial_damping": 1e-3},
        )
        assert result.history["products"][-1] == products

    # Backtracking adds a value for every 30% more products.
    assert reads_per_iteration(reads, run, 20, 50) < count + 0.2


@pytest.mark.parametrize("bounds", [(-np.inf, np.inf), (0, [2.5, 9])], ids=["free", "bounded"])
def test_a_batch_by_differences_reads_once_per_iteration(reads, cupy, monkeypatch, bounds):
    t, counts = far(np.linspace(0, 4, 20)), []
    y = far(RNG.uniform(1, 3, (100, 1))) * cupy.exp(-t) + far(RNG.normal(0, 0.01, (100, 20)))

    def watched(*arguments):
        counts.append(len(reads))
        return iterate(*arguments)

    monkeypatch.setattr("numopt.batch.driver.iterate", watched)
    result = numopt.curve_fit_batch(
        lambda t, a, k: a * cupy.exp(-k * t), t, y, [0.3, 6], bounds=bounds, jac="2-point"
    )
    assert max(reads) <= FEW_SCALARS
    assert len(counts) > 5
    assert set(np.diff(counts[:6])) == {1}
    assert to_numpy(result.success).all()


def peak(t, height, centre, width, floor):
    return height * np.exp(-0.5 * ((t - centre) / width) ** 2) + floor


@pytest.mark.parametrize("count", [30, 30_000])
@pytest.mark.parametrize(
    "settings", [{}, {"bounds": (0, [80, 9, 9, 9]), "noise": "poisson"}], ids=["free", "counts"]
)
def test_a_batched_fit_takes_few_launches_whatever_its_size(emulator, cupy, count, settings):
    t, truth = np.linspace(0, 9, 30), RNG.uniform([50, 4, 0.7, 3], [99, 5, 1.5, 8], (count, 4))
    y, p0 = RNG.poisson(peak(t, *truth.T[..., None])), [60, 4.5, 1, 5]

    def model(t, height, centre, width, floor):
        return height * cupy.exp(-0.5 * ((t - centre) / width) ** 2) + floor

    emulator.counts.clear()
    result = numopt.curve_fit_batch(model, t, y, p0, device="cuda", **settings)
    assert emulator.counts["launches"] <= 1500
    assert result.derivatives == "recorded"
    expected = numopt.curve_fit_batch(peak, t, y, p0, **settings)
    assert expected.success.all()
    assert to_numpy(result.success).all()
    assert_allclose(to_numpy(result.x), expected.x, rtol=1e-5)
    assert_allclose(to_numpy(result.cov), expected.cov, rtol=1e-3, atol=1e-5)


@pytest.mark.filterwarnings("ignore:The data do not determine")
def test_irregular_problems_of_a_batch_end_on_the_device_as_on_the_host(cupy):
    t = np.linspace(0, 9, 30)
    y = [peak(t, 9, 4, 1, 2), 0 * t, 7 + 0 * t, np.nan * t, 30 - (t - 4) ** 2 - 0.01 * (t - 4) ** 4]
    result = numopt.curve_fit_batch(peak, t, y, [5, 4.5, 1, 1], device="cuda")
    assert_array_equal(to_numpy(result.status), [0, 0, 0, 3, 2])
    assert_array_equal(np.isinf(to_numpy(result.cov[:, 1, 1])), [0, 1, 1, 0, 1])

    starts = far([[0.0, 0], [3, 1]])  # The first is a saddle.
    found = numopt.minimize_batch(lambda x: (x[0] ** 2 - 1) ** 2 + x[1] ** 4, starts)
    assert to_numpy(found.success).all()
    assert_allclose(abs(to_numpy(found.x)), [[1, 0], [1, 0]], atol=1e-3)


def test_a_model_that_no_kernel_offers_stays_on_the_device_if_it_can(cupy):
    def raised(t, *p, axis):
        curve = peak(t, *p)
        return curve + np.max(curve, axis, keepdims=True)

    t = np.linspace(0, 9, 30)
    y = raised(t, np.array([[9], [5]]), 4, 1, 2, axis=-1)
    for axis, source in (-1, "differences"), (None, "recorded"):
        result = numopt.curve_fit_batch(
            lambda t, *p, axis=axis: raised(t, *p, axis=axis), t, y, [7, 4.1, 2, 1], device="cuda"
        )
        assert result.derivatives == source
        assert_allclose(to_numpy(result.x), [[9, 4, 1, 2], [5, 4, 1, 2]], rtol=1e-6)


def cnn4_product(images, kernels):
    net, x = nn.cnn4((28, 28, 1)), RNG.random((images, 28, 28, 1), np.float32)
    objective = nn.Objective(net, far(x), far(np.arange(images) % 10), kernels=kernels)
    G, v = objective.gauss_newton(far(net.init())), far(net.init(1))
    G.matvec(v)  # The first product also makes the forward pass.
    return lambda: G.matvec(v)


def test_cnn4s_fused_product_takes_few_launches_and_no_transfer(emulator):
    product = cnn4_product(8, "cuda")
    emulator.counts.clear()
    product()
    counts = emulator.counts
    assert 0 < counts["launches"] + counts["library calls"] <= 60, counts
    assert counts["uploads"] == counts["waits"] == 0


@pytest.mark.parametrize("kernels", ["im2col", "cuda"])
def test_no_block_sums_over_all_pixels(emulator, kernels):
    """One block of threads would leave the rest of a GPU idle."""
    product = cnn4_product(8, kernels)
    with emulator.recording() as launches:
        product()
        nn.train(SMALL, far(X), far(Y), epochs=1, kernels=kernels, progress=False)
    worst = max(launches, key=lambda launch: launch.reduced / launch.blocks)
    assert 0 < worst.reduced / worst.blocks <= X.size, worst


def test_gltr_solves_its_projected_problems_on_the_host(emulator, D):
    emulator.counts.clear()
    found = numopt.solve_subproblem(lambda v: (D**0.2 - 2) * v, 1 + 0 * D, 10.0, "gltr")
    assert found.on_boundary
    assert emulator.counts["waits"] <= 10 * found.nproducts, (emulator.counts, found.nproducts)


def test_an_index_out_of_range_is_refused(cupy):
    with pytest.raises(IndexError, match="64 examples"):
        nn.Objective(SMALL, far(X), far(Y)).subset([0, 64])


STAGES = [
    ((2, 7, 6, 2), 3, 3, Stage(1, True, 2)),
    ((2, 5, 4, 3), 2, 2, Stage(2, False, 1)),
    ((1, 12, 13, 1), 2, 2, Stage(1, True, 2, stride=2, dilation=3)),
]


@pytest.mark.parametrize(("shape", "size", "filters", "stage"), STAGES)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_fused_kernels_match_im2col(cupy, shape, size, filters, stage, dtype):
    def draw(*shape):
        return cupy.asarray(RNG.integers(-2, 3, shape).astype(dtype))  # so sums are exact, and tie

    x, weights, bias, results = draw(*shape), draw(size, size, shape[3], filters), draw(filters), []
    other, error = draw(*shape), draw(*im2col.convolve(x, weights, bias, stage)[0].shape)
    for kernels in im2col, cuda:
        y, frozen = kernels.convolve(x, weights, bias, stage)
        products = frozen.apply(other, weights, None), frozen.input_adjoint(weights, error)
        results.append([y, *products, *frozen.parameter_adjoint(other, error)])
    for expected, actual in zip(*results, strict=True):
        assert_array_equal(to_numpy(actual), to_numpy(expected), strict=True)


def test_fused_cg_takes_the_same_steps_in_fewer_launches(emulator, D, monkeypatch):
    def solve(is_fused):
        monkeypatch.setenv("NUMOPT_FUSED", str(int(is_fused)))
        with emulator.recording() as launches:
            x, _ = numopt.cg(lambda v: D * v, D, maxiter=5)
        return to_numpy(x), len(launches)

    (x, launches), (plain_x, plain_launches) = solve(True), solve(False)
    assert_allclose(x, plain_x, rtol=1e-9)
    assert launches < plain_launches


def test_the_fused_vector_update(cupy):
    x, y, out = (cupy.asarray(RNG.normal(size=700)) for _ in range(3))
    fused.launch(fused.axpy_body, 700, np.float64(3.0), x, y, out)
    assert_allclose(to_numpy(out), to_numpy(3 * x + y), atol=1e-15)


@pytest.mark.parametrize("kernels", ["im2col", "cuda"])
def test_training_resumes_on_the_other_device(tmp_path, cupy, monkeypatch, kernels):
    monkeypatch.setenv("NUMOPT_FUSED", str(int(kernels == "cuda")))
    settings = {
        "method": "newton-cg",
        "checkpoint": tmp_path / "run",
        "resume": True,
        "progress": False,
    }
    first = nn.train(SMALL, X, Y, epochs=2, device="cuda", kernels=kernels, **settings)
    assert type(first.x).__module__ == "cupy"
    expected = nn.train(SMALL, X, Y, "newton-cg", 3, progress=False)
    assert_allclose(nn.train(SMALL, X, Y, epochs=3, **settings).x, expected.x, atol=1e-3)


def test_a_checkpoint_moves_between_devices(tmp_path, cupy):
    settings = {"checkpoint": tmp_path / "run", "resume": True, "progress": False}
    nn.train(SMALL, far(X), far(Y), epochs=2, **settings)
    nn.train(SMALL, X, Y, epochs=4, **settings)
    result = nn.train(SMALL, far(X), far(Y), epochs=6, **settings)
    assert_allclose(
        to_numpy(result.x), nn.train(SMALL, X, Y, epochs=6, progress=False).x, atol=1e-3
    )


def test_chunks_follow_the_free_memory(cupy):
    x, pool = far(np.tile(X, (4, 1, 1, 1))), cupy.get_default_memory_pool()

    def chunks(free):
        pool.set_limit(pool.used_bytes() + free)
        try:
            return len(SMALL.chunks(x).slices)
        finally:
            pool.set_limit(0)

    assert chunks(2**30) == 1 < chunks(2**21) < chunks(2**20)


@pytest.mark.parametrize(
    "call",
    [
        lambda: numopt.cg(np.eye(2), far([1.0, 2.0])),
        lambda: numopt.minimize(np.sum, [1.0, 2.0], jac=lambda x: far(x)),
        lambda: numopt.curve_fit(lambda t, a: a * t, np.arange(3.0), far([1.0, 2, 3])),
        lambda: numopt.curve_fit_batch(lambda t, a: a * t, np.arange(3.0), far([[1.0, 2, 3]])),
        lambda: SMALL.predict(far(SMALL.init()), X),
        lambda: nn.Objective(SMALL, X, far(Y)),
    ],
)
def test_mixing_host_and_device_is_explained(cupy, call):
    with pytest.raises(ValueError, match=r"cupy\.asarray"):
        call()


def test_a_missing_cupy_is_explained(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    with pytest.raises(ModuleNotFoundError, match=r"pip install .*cuda13"):
        nn.train(SMALL, X, Y, device="cuda")


def test_a_missing_driver_and_a_full_memory_are_explained():
    cupy = pytest.importorskip("cupy")
    if not has_gpu():
        with pytest.raises(OSError, match="nvidia-smi"):
            numopt.minimize_batch(np.sum, [[1.0]], device="cuda")
    with pytest.raises(MemoryError, match="smaller batch_size"), DeviceAdvice():
        raise cupy.cuda.memory.OutOfMemoryError(2**40, 0, 0)


def has_gpu():
    try:
        to_device(0.0, "cuda")
    except OSError:
        return False
    return True


def test_every_name_that_is_used_exists_for_cupy():
    """CuPy has less than the standard, and no GPU is needed to see what."""
    pytest.importorskip("cupy")
    xp, missing = importlib.import_module("array_api_compat.cupy"), set()
    for path in [*(ROOT / "numopt").rglob("*.py"), *(ROOT / "nn").rglob("*.py")]:
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            owner = ast.unparse(node.value) if isinstance(node, ast.Attribute) else ""
            base, is_linalg = owner.removesuffix(".linalg"), owner.endswith(".linalg")
            is_namespace = base == "xp" or base.endswith("._xp")
            is_namespace |= (
                base.startswith("namespace(") and base.count("(") == 1 and base[-1] == ")"
            )
            if is_namespace and not hasattr(xp.linalg if is_linalg else xp, node.attr):
                missing.add(f"{path.name}: {node.attr}")
    assert not missing


@pytest.mark.parametrize("name", [*cuda.Bodies._fields, "axpy"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_fused_kernels_compile_for_sm_90(name, dtype):
    """Through CuPy's private interfaces, which is why the `cupy-on-cpu` extra pins it."""
    cupy = pytest.importorskip("cupy")
    if not importlib.util.find_spec("nvidia"):
        pytest.skip("needs the cupy-on-cpu extra")
    from cupyx.jit import _compile, _cuda_types

    shape, size, filters, stage = STAGES[2]
    body = getattr(cuda.bodies(shape[1:], size, filters, stage), name, fused.axpy_body)
    kinds = [
        dtype,
        np.int32 if name == "spread" else dtype,
        np.int32 if name in ("pool", "pick") else dtype,
        dtype,
    ]
    operands = [_cuda_types.CArray(kind, 1, True, True) for kind in kinds]
    if name == "axpy":
        operands[0] = _cuda_types.Scalar(dtype)
    arguments = _cuda_types.Scalar(np.int64), *operands
    source = _compile.transpile(
        fused.kernel_of(body)._func,
        ['extern "C"', "__global__"],
        "cuda",
        arguments,
        _cuda_types.void,
    ).code
    own = Path(cupy.__file__).parent / "_core" / "include"
    folders = [
        own,
        *(own / "cupy" / "_cccl").glob("*"),
        *Path(importlib.import_module("nvidia").__path__[0]).glob("*/include"),
    ]
    headers = "".join(
        f"#include <cupy/{header}.cuh>\n" for header in ("complex", "carray", "atomics")
    )
    options = (
        "-arch=sm_90",
        "--std=c++17",
        "--device-as-default-execution-space",
        *(f"-I{f}" for f in folders),
    )
    binary, _ = cupy.cuda.compiler._NVRTCProgram(
        headers + source, "kernel.cu", method="cubin"
    ).compile(options)
    assert binary.startswith(b"\x7fELF")
    assert dtype is np.float32 or "float " not in source  # a literal would lose precision silently
