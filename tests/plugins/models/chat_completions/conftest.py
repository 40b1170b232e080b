import os

import pytest


@pytest.fixture(autouse=True)
def no_ambient_network_settings(monkeypatch):
    for name in list(os.environ):
        if name.lower().endswith("_proxy") or name.startswith("SSL_CERT_"):
            monkeypatch.delenv(name)
