"""Libraries that only some features need."""

from importlib.util import find_spec


def require_extra(extra: str, library: str) -> None:
    if find_spec(library) is None:
        raise ModuleNotFoundError(
            f"This needs {library}, which is an extra. In clearprop's folder, run: "
            f'pip install ".[{extra}]" (or, from a wheel or git: "clearprop[{extra}] @ URL")',
            name=library,
        )
