"""The tuned CPU kernels, in Numba. They compute what `nn.kernels.im2col` defines.

One output in four survives a 2×2 pool, and the ReLU drops up to half of those. Derivatives
never look at the others, so they do a fraction of the arithmetic of a dense convolution.
"""

from nn.kernels.cpu.stage import convolve

__all__ = ["convolve"]
