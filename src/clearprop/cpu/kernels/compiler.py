"""From a Python function to a self-contained object file, by way of Numba."""

import ctypes
from collections.abc import Callable
from typing import Any, NamedTuple, cast

import llvmlite.binding as llvm
import numba
import numpy as np
from numba import types

from clearprop.cpu import records

# Division by zero gives infinity, where Python's model would need the interpreter to raise.
_OPTIONS = {"error_model": "numpy", "no_cpython_wrapper": True}


def record_type(record: type[ctypes.Structure]) -> Any:
    return numba.from_dtype(np.dtype(record))


OP, JOB = record_type(records.Op), record_type(records.Job)


class Kernel(NamedTuple):
    function: Callable[..., Any]
    signature: Any


def op_kernel(function: Callable[[Any, Any, int, int, int], None]) -> Kernel:
    """A kernel that plans can use: `function(op, job, first, rows, fresh)`.

    It works on a block of `rows` rows, which starts at entry `first` of the job's order. `fresh`
    is true for the first block that adds to a gradient.
    """
    return Kernel(function, types.void(OP, JOB, types.int64, types.int64, types.int64))


def entry_kernel(function: Callable[..., int]) -> Kernel:
    """A kernel that Python calls, with integers for arguments and result."""
    return Kernel(function, types.int64(*[types.int64] * function.__code__.co_argcount))


def inlined[F: Callable[..., Any]](function: F) -> F:
    """A function that kernels may call."""
    return cast(F, numba.njit(function, forceinline=True, no_cfunc_wrapper=True, **_OPTIONS))


def compile_object(kernel: Kernel, symbol: str, machine: Any) -> bytes:
    """An object file for `machine` that exports `kernel` as `symbol`, and nothing else."""
    compiled = numba.cfunc(kernel.signature, **_OPTIONS)(kernel.function)
    module = llvm.parse_assembly(compiled.inspect_llvm().replace(" optnone", ""))
    for value in (*module.functions, *module.global_variables):
        if value.name == compiled.native_name:
            value.name = symbol
        elif not value.is_declaration:
            value.linkage = "internal"
    # Numba has done the rest. Seeing every caller, LLVM finds that nothing raises, and drops the
    # calls into Python; the emitted variants need their variables in registers, and tidying.
    passes = llvm.create_new_module_pass_manager()
    passes.add_ipsccp_pass()
    passes.add_sroa_pass()
    passes.add_instruction_combine_pass()
    passes.add_simplify_cfg_pass()
    passes.add_loop_rotate_pass()
    passes.add_global_dead_code_eliminate_pass()
    passes.add_strip_dead_prototype_pass()
    passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()))
    needed = [f.name for f in module.functions if f.is_declaration and f.name[:5] != "llvm."]
    if needed:
        raise RuntimeError(f"The kernel {symbol} depends on {needed}, so it cannot be cached.")
    return bytes(machine.emit_object(module))
