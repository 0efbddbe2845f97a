import pytest
from web_server import web_server

from bob.bio.generator._storage import retrying


@pytest.fixture
def pauses(monkeypatch):
    """The pauses between the tries of a request, which are noted and not made."""
    noted = []
    monkeypatch.setattr(retrying, "_sleep", noted.append)
    return noted


@pytest.fixture
def web(pauses):
    with web_server() as server:
        yield server
