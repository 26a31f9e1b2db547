"""The kernels that the `kernel` parameter names."""

from ksda._utils.arrays import KernelFunction
from ksda.core.kernels.base import Kernel
from ksda.core.kernels.plain import CallableKernel, Linear, Precomputed
from ksda.core.kernels.radial import RBF, Exponential, Hamming, Laplacian

KERNELS: dict[str, Kernel] = {
    kernel.name: kernel
    for kernel in (RBF(), Exponential(), Laplacian(), Hamming(), Linear(), Precomputed())
}


def kernel_for(parameter: str | KernelFunction) -> Kernel:
    return CallableKernel(parameter) if callable(parameter) else KERNELS[parameter]
