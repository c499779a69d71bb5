import pytest


@pytest.fixture(autouse=True)
def _triton():
    pytest.importorskip("triton", reason="Triton is made for Linux only")


@pytest.fixture(params=["persistent", "layered"])
def path(request, monkeypatch):
    """Sends networks down each kind of kernel in turn."""
    from clearprop.gpu import launches

    monkeypatch.setattr(launches, "is_small", lambda *_: request.param == "persistent")
    return request.param
