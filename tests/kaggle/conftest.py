import os
import threading

import pytest
from fake_kaggle_server import FakeKaggleServer


@pytest.fixture
def kaggle(monkeypatch, tmp_path):
    """A running FakeKaggleServer, with an environment in which the client can reach nothing else."""
    server = FakeKaggleServer()
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    for name in list(os.environ):
        if name.upper().endswith("_PROXY") or name.startswith(("KAGGLE", "XDG_CONFIG")):
            monkeypatch.delenv(name)
    home = tmp_path / "home"
    home.mkdir()
    environment = {"HOME": str(home), "KAGGLE_API_ENVIRONMENT": "LOCALHOST", "HTTP_PROXY": server.url}
    environment |= {"HTTPS_PROXY": server.url, "KAGGLE_USERNAME": "tester", "KAGGLE_KEY": "made-up-secret"}
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    yield server
    server.shutdown_event.set()
    server.shutdown()
    server.server_close()
