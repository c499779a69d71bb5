"""Machine code for kernels: compiled by Numba once per machine, then loaded from a cache.

Kernels call nothing outside themselves, so their object files load with llvmlite alone, and a
process that finds them cached never imports Numba. The cache's key covers every source file that
a kernel can depend on, the processor, and LLVM's version.
"""

import contextlib
import ctypes
import hashlib
import os
import threading
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

from clearprop.cpu.target import CpuTarget, processor

_lock = threading.Lock()
_loaded: dict[tuple[object, ...], int] = {}


def kernel(name: str, target: CpuTarget, *options: object) -> int:
    """The address of the kernel that the factory `name` ("module.function") makes of `options`."""
    key = (name, target, *options)
    if key not in _loaded:
        with _lock:
            if key not in _loaded:
                _loaded[key] = _load(name, target, options)
    return _loaded[key]


@cache
def function(name: str, target: CpuTarget, arguments: int) -> Any:
    """A kernel of integer arguments and result, callable from Python. It releases the GIL."""
    prototype = ctypes.CFUNCTYPE(ctypes.c_int64, *[ctypes.c_int64] * arguments)
    return prototype(kernel(name, target))


def cache_folder() -> Path:
    if chosen := os.environ.get("CLEARPROP_CACHE"):
        return Path(chosen)
    import platformdirs

    return platformdirs.user_cache_path("clearprop")


def _load(name: str, target: CpuTarget, options: tuple[object, ...]) -> int:
    import llvmlite.binding as llvm

    digest = hashlib.sha256(repr((_environment(), name, target, options)).encode()).hexdigest()
    symbol = f"{name.replace('.', '_')}_{digest[:24]}"
    path = cache_folder() / f"{symbol}.o"
    code = _read(path)
    if code is None:
        from clearprop.cpu.kernels.compiler import compile_object

        module, factory = name.split(".")
        make = getattr(import_module(f"clearprop.cpu.kernels.{module}"), factory)
        code = compile_object(make(target, *options), symbol, _machine(target.simd))
        _write(path, code)
    engine = _engine()
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    return int(engine.get_function_address(symbol))


def _read(path: Path) -> bytes | None:
    """The cached code, if it is there and whole. It follows its own SHA-256."""
    with contextlib.suppress(OSError):
        stored = path.read_bytes()
        if hashlib.sha256(stored[32:]).digest() == stored[:32]:
            return stored[32:]
    return None


def _write(path: Path, code: bytes) -> None:
    """Without a writable cache, each process compiles for itself."""
    with contextlib.suppress(OSError):
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        path.write_bytes(hashlib.sha256(code).digest() + code)


def _sources() -> list[Path]:
    """Every module of cpu/ and core/. The import contracts let a kernel import no other."""
    package = Path(__file__).parents[1]
    return sorted(path for folder in ("core", "cpu") for path in (package / folder).rglob("*.py"))


@cache
def _environment() -> str:
    import llvmlite

    digest = hashlib.sha256(b"".join(source.read_bytes() for source in _sources()))
    return repr((digest.hexdigest(), llvmlite.__version__, processor()))


def _machine(simd: str = "avx512") -> Any:
    """LLVM's code generator for this processor, kept to the instructions that `simd` implies."""
    import llvmlite.binding as llvm

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    triple, name, features = processor()
    if simd == "avx2":
        newer = ("avx512", "avx10")
        features = {key: on and not key.startswith(newer) for key, on in features.items()}
    flags = ",".join(f"{'+' if on else '-'}{key}" for key, on in features.items())
    relocation = "static" if triple.startswith("x86") else "default"
    return llvm.Target.from_triple(triple).create_target_machine(
        name, flags, opt=3, reloc=relocation, codemodel="jitdefault", jit=True
    )


@cache
def _engine() -> Any:
    import llvmlite.binding as llvm

    return llvm.create_mcjit_compiler(llvm.parse_assembly(""), _machine())


def _unlock_after_fork() -> None:
    global _lock
    _lock = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_unlock_after_fork)
