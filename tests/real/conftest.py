"""Tests on real encoders and corpora. They run with `make test-real`."""

import os
from pathlib import Path

import pytest

DATA = Path(os.environ.get("HS_HUB_DATA", Path(__file__).parents[3] / "shared" / "data"))
TEST_SETS = ["haspeede2", "ami2020/AMI2020_test_raw_gt.tsv", "hodi/hodi_test.tsv", "multa/test.json", "hatecheck"]
HARMLESS_SETS = ["ordinary/ordinary_it.csv", "jigsaw/jigsaw_it_test.csv", "news/crime_articles_test.csv"]


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if Path(__file__).parent in item.path.parents:
            item.add_marker(pytest.mark.real)


@pytest.fixture(scope="session")
def data():
    if not (DATA / "haspeede2").is_dir():
        pytest.skip(f"the corpora are not in {DATA}; set HS_HUB_DATA (see docs/development.md)")
    return DATA


@pytest.fixture(scope="session")
def scored_sets(data):
    return [data / name for name in TEST_SETS]


@pytest.fixture(scope="session")
def harmless_sets(data):
    return [data / name for name in HARMLESS_SETS]


@pytest.fixture(scope="session")
def bundled():
    from transformers import pipeline

    import hs_hub

    return pipeline(hs_hub.TASK, device="cpu")
