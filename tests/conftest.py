"""The default tier talks only to a Hub on loopback. Libraries read its address at import, so they are imported late."""

import os
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings
from loopback_hub import TOKEN, Hub

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")
HUB = Hub()


def pytest_configure(config):
    if config.option.markexpr != "real":
        home = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        config.add_cleanup(home.cleanup)
        for name in ("HF_HUB_OFFLINE", "HF_HUB_CACHE", "HF_DATASETS_CACHE", "HF_MODULES_CACHE"):
            os.environ.pop(name, None)
        os.environ.update(HF_ENDPOINT=HUB.url, HF_HOME=home.name, HF_TOKEN=TOKEN, HF_HUB_DISABLE_XET="1")
        os.environ.update(OMP_NUM_THREADS="1", ACCELERATE_USE_CPU="true")  # tiny models gain nothing from more


def pytest_ignore_collect(collection_path, config):
    if collection_path == Path(__file__).with_name("real") and config.option.markexpr != "real":
        return True


@pytest.fixture(autouse=True)
def same_threads():
    """On some processors the number of threads changes rounding, and later tests compare weights bit for bit."""
    import torch

    threads = torch.get_num_threads()
    yield
    assert torch.get_num_threads() == threads


@pytest.fixture
def hub():
    HUB.log.clear()
    yield HUB
    HUB.fault = lambda method, path: None


@pytest.fixture(scope="session")
def workshop(tmp_path_factory):
    from tiny import Workshop

    return Workshop(tmp_path_factory.mktemp("workshop"), HUB)


@pytest.fixture(scope="session")
def run(workshop):
    """A trained ensemble: adapters on a Hub encoder, in three families, with two tokenizers."""
    return workshop.train(workshop.folder / "run")


@pytest.fixture(scope="session")
def clf(run):
    from transformers import pipeline

    return pipeline("haspeede-ensemble", model=str(run), device="cpu")


@pytest.fixture
def cli(capsys):
    """Run `hs-hub` in this process. Gives its output; or, with `fails`, its one line of complaint."""
    from hs_hub.cli import main

    def call(*arguments, fails=False):
        capsys.readouterr()
        status = main([str(argument) for argument in arguments])
        call.out, call.err = capsys.readouterr()
        assert status == int(fails), call.err
        return call.err.splitlines()[-1] if fails else call.out

    return call
