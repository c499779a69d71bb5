import os
import shutil
import signal
from importlib import import_module
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=HealthCheck
)
settings.load_profile("seeded")

# A background job starts deaf to Ctrl-C, and so would its children. Several tests send it.
signal.signal(signal.SIGINT, signal.default_int_handler)

if not (shutil.which("nvidia-smi") and import_module("torch").cuda.is_available()):
    os.environ["TRITON_INTERPRET"] = "1"  # The GPU's kernels then run in Triton's interpreter.


@pytest.fixture(scope="session")
def shared():
    """The folder of public data, which is not part of the repository."""
    folder = Path(os.environ.get("CLEARPROP_SHARED", Path(__file__).parents[2] / "shared"))
    if not folder.is_dir():
        pytest.skip(f"no public data at {folder}; set CLEARPROP_SHARED")
    return folder
