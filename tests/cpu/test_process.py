"""The engine as a guest in a process: imports, the cache, signals, forks and limits."""

import os
import re
import signal
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path
from pkgutil import iter_modules

import pytest

from clearprop.cpu import kernels, native
from clearprop.cpu.threads import allowed_cores

PREDICT = "import sys, clearprop as cp; print(cp.Network(2, 1)([0, 0])[0], 'numba' in sys.modules)"
TRAIN = """
import os, sys, threading, numpy as np, clearprop as cp
net = cp.Network(50, 300, 300, 2, seed=0)
X, Y = np.ones((20_000, 50), "f4"), np.zeros((20_000, 2), "f4")
"""


def python(code, **variables):
    environment = os.environ | {key: str(value) for key, value in variables.items()}
    result = subprocess.run(
        [sys.executable, "-c", code], env=environment, capture_output=True, text=True, timeout=300
    )
    assert result.returncode == 0, result.stderr
    return result.stdout.strip()


def test_importing_loads_no_heavy_library():
    heavy = "{'numba', 'llvmlite', 'scipy', 'sklearn', 'polars', 'rich', 'joblib'}"
    assert python(f"import sys, clearprop; print({heavy} & set(sys.modules))") == "set()"


def test_kernels_compile_once_and_a_damaged_cache_heals(tmp_path):
    assert python(PREDICT, CLEARPROP_CACHE=tmp_path) == "0.5 True"
    another_shape = PREDICT.replace("(2, 1)([0, 0])", "(70, 33)([0] * 70)")
    assert python(another_shape, CLEARPROP_CACHE=tmp_path) == "0.5 False"
    [damaged] = tmp_path.rglob("inputs_locate*")
    damaged.write_bytes(damaged.read_bytes()[:-9])
    assert python(PREDICT, CLEARPROP_CACHE=tmp_path) == "0.5 True"


def test_no_writable_cache_is_needed(tmp_path):
    (tmp_path / "file").touch()
    assert python(PREDICT, CLEARPROP_CACHE=tmp_path / "file" / "cache") == "0.5 True"


def test_the_cache_key_covers_every_module_that_kernels_import(monkeypatch):
    prefix = "clearprop.cpu.kernels."
    modules, todo = set(), [found.name for found in iter_modules(kernels.__path__, prefix)]
    while todo:
        modules.add(module := todo.pop())
        source = Path(find_spec(module).origin).read_text(encoding="utf-8")
        todo += set(re.findall(r"(?m)^ *(?:from|import) (clearprop\.[\w.]+)", source)) - modules
    assert {"clearprop.core.arrays", "clearprop.core.parameters"} < modules
    before, read = native._environment.__wrapped__(), Path.read_bytes
    for module in modules:
        edited = Path(find_spec(module).origin)
        monkeypatch.setattr(Path, "read_bytes", lambda p, e=edited: read(p) + b"#" * (p == e))
        assert native._environment.__wrapped__() != before, module


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.parametrize(
    "call", ["net.train(X, Y, batch_size=len(X), {})", "cp.train_many([net], X, Y, {})"]
)
def test_ctrl_c_leaves_a_usable_network(call):
    forever = call.format("epochs=10**9, callback=lambda h: print(flush=True)")
    code = f"{TRAIN}\ntry: {forever}\nexcept KeyboardInterrupt: print(net.train(X, Y, epochs=1))"
    with subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE, text=True) as child:
        child.stdout.readline()
        child.send_signal(signal.SIGINT)
        assert "stopped='epochs'" in child.communicate(timeout=120)[0]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_trains_like_its_parent():
    step = "print(net.train(X, Y, epochs=1, batch_size=500, threads=2).loss, flush=True)"
    lines = python(f"{TRAIN}\n{step}\nif os.fork(): os.wait()\n{step}").splitlines()
    assert lines[0] != lines[1] == lines[2]


def test_thread_limits_are_honoured(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert allowed_cores() == 1
    count = "net.train(X, Y, epochs=1, batch_size=500); print(threading.active_count())"
    assert python(TRAIN + count) == "1"


@pytest.mark.skipif(sys.platform == "win32", reason="needs mprotect")
def test_kernels_stay_inside_their_arrays():
    command = [sys.executable, os.path.join(os.path.dirname(__file__), "guarded.py"), "300"]
    assert subprocess.check_output(command, text=True, timeout=300) == "no kernel strayed\n"
