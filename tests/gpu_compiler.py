"""Compiles the kernels for a GPU that need not be there, and reports what each would use.

    python tests/gpu_compiler.py 90 '{"sizes": [32, 64, 64, 4], "batch_size": 64}'

The interpreter accepts much that the compiler does not, so tests run this in a process of its own.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
from dataclasses import replace
from functools import partial
from types import SimpleNamespace

os.environ.pop("TRITON_INTERPRET", None)

import numpy as np
import torch
import triton
from oracle import problem
from triton.backends.compiler import GPUTarget

import clearprop as cp
from clearprop.gpu import device, program

FACTOR_IN_REGISTERS, LEFT_IN_FLIGHT = r"wgmma.mma_async.*\}, *\{", r"wait_group.sync.aligned [1-9]"


def usage(launch):
    compiled = replace(launch, kernel={launch.grid: partial(launch.kernel.warmup, grid=(1,))})()
    ptx = compiled.asm["ptx"]
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        file.write(compiled.asm["cubin"])
        file.flush()
        tool = [triton.knobs.nvidia.cuobjdump.path, "--dump-resource-usage", file.name]
        found = dict(re.findall(r"(REG|STACK):(\d+)", subprocess.check_output(tool, text=True)))
    return {
        "kernel": compiled.name,
        "shared": compiled.metadata.shared,
        "registers": int(found["REG"]),
        "spilled": int(found["STACK"]),
        "tf32": "tf32" in ptx,
        # Triton 3.6 may overwrite a factor's registers while such a product still reads them.
        "racy": all(re.search(each, ptx) for each in (FACTOR_IN_REGISTERS, LEFT_IN_FLIGHT)),
    }


class CompilingQueue:
    def __init__(self, gpu):
        pass

    def submit(self, launches):
        for launch in launches:
            print(json.dumps(usage(launch)), flush=True)

    def wait(self):
        pass


def compile_for(sizes, network=(), optimizer="Adam", labels=True, weighted=False, **keywords):
    """Go through a real call of `train`, in which every epoch passes at once, with no loss."""
    kinds = {"activation": "relu", "output": "softmax", "loss": "cross_entropy"}
    net = cp.Network(*sizes, **kinds | dict(network))
    X, Y = problem(net, 2048, labels=labels)
    keywords |= {"row_weights": np.ones(len(X)) if weighted else None, "epochs": 1}
    net.train(X, Y, optimizer=getattr(cp, optimizer)(), device="cuda", **keywords)


if __name__ == "__main__":
    target = GPUTarget("cuda", int(sys.argv[1]), 32)
    driver = {"get_current_device": lambda: 0, "get_current_stream": lambda device: 0}
    triton.runtime.driver.set_active(SimpleNamespace(get_current_target=lambda: target, **driver))
    device._found, program.GpuStream = lambda name: torch.device("cpu"), CompilingQueue
    program.Program.submit = lambda self: self._records[0].step.copy_(self._records[0].steps)
    for case in sys.argv[2:]:
        compile_for(**json.loads(case))
