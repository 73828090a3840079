import pytest
import torch
from helpers import shorten_rounds, without_rendering
from hypothesis import settings

from causalwm.cli import collect_rarely, main

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")
torch.set_num_threads(1)
collect_rarely()


@pytest.fixture(autouse=True, scope="session")
def own_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TRACEWM_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture
def short_rounds(monkeypatch):
    shorten_rounds(monkeypatch)


@pytest.fixture
def tracewm(capsys, tmp_path, monkeypatch):
    """Call the command in an empty folder. Returns its status, output and errors."""
    monkeypatch.chdir(tmp_path)
    without_rendering(monkeypatch, lambda path: path.stem in ("curves", "sweep"))

    def call(*arguments):
        status = main(list(arguments))
        return status, *capsys.readouterr()

    return call
