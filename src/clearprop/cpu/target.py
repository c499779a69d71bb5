"""The vector unit that kernels are compiled for."""

import os
from dataclasses import dataclass
from functools import cache

import numpy as np

from clearprop.core.checks import require_choice


@dataclass(frozen=True)
class Simd:
    size: int
    """Bytes in a vector."""
    tile_width: int
    """Vectors across the widest tile. Six rows of them, and their operands, fill the registers."""


SIMD = {"avx512": Simd(64, 4), "avx2": Simd(32, 2), "neon": Simd(16, 4), "sse": Simd(16, 2)}


@dataclass(frozen=True)
class CpuTarget:
    simd: str
    dtype: str

    @property
    def size(self) -> int:
        return SIMD[self.simd].size

    @property
    def lanes(self) -> int:
        return self.size // np.dtype(self.dtype).itemsize

    @property
    def tile_width(self) -> int:
        return SIMD[self.simd].tile_width

    @property
    def narrow(self) -> bool:
        """Whether there are only sixteen vector registers, which makes tiles narrow."""
        return self.tile_width == 2


@cache
def processor() -> tuple[str, str, dict[str, bool]]:
    """LLVM's triple, name and features for this processor."""
    import llvmlite.binding as llvm

    try:
        features = dict(llvm.get_host_cpu_features())
    except RuntimeError:  # LLVM cannot ask on some systems; the processor's name then decides.
        features = {}
    return llvm.get_process_triple(), llvm.get_host_cpu_name(), features


def current_target(dtype: str) -> CpuTarget:
    """The widest vectors that the processor has, or those that CLEARPROP_SIMD names.

    Any choice runs on any processor: LLVM splits vectors that are wider than the registers.
    """
    if simd := os.environ.get("CLEARPROP_SIMD"):
        require_choice("CLEARPROP_SIMD", simd, SIMD)
        return CpuTarget(simd, dtype)
    triple, _, features = processor()
    if features.get("avx512f"):
        return CpuTarget("avx512", dtype)
    if features.get("avx"):
        return CpuTarget("avx2", dtype)
    return CpuTarget("neon" if triple.startswith(("aarch64", "arm64")) else "sse", dtype)
