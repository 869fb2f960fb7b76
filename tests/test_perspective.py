"""`comments:analyze`, with the requests that Coral and Discourse send."""

import httpx2
import pytest
from serving import served
from tiny import HATE, ONE_FAMILY, corpus, write_csv
from transformers import pipeline

from hs_hub.serving.app import create_app

ROUTE = "/v1alpha1/comments:analyze"
PLAIN = {"comment": {"text": HATE}, "requestedAttributes": {"TOXICITY": {}}}


@pytest.fixture(scope="module")
def toxic(workshop, tmp_path_factory):
    folder = tmp_path_factory.mktemp("toxic")
    data = write_csv(folder / "toy.csv", [row | {"toxic": int("treno" in row["text"])} for row in corpus(80)])
    recipe = ONE_FAMILY.replace("count = 2", "count = 1") + "toxicity = true\n[student]\ntexts = 0\n"
    run = workshop.train(folder / "run", recipe, "--data", data)
    return pipeline("haspeede-ensemble", model=str(run))


@pytest.fixture(scope="module")
def client(toxic):
    with served(create_app(toxic, "segreto")) as address, httpx2.Client(base_url=address) as connection:
        yield connection


def analyze(client, body, **options):
    return client.post(ROUTE, json=body, **{"params": {"key": "segreto"}} | options)


@pytest.mark.parametrize(
    ("agent", "body"),
    [
        ("Coral Perspective/9.0.0", PLAIN | {"doNotStore": True, "languages": ["en"]}),
        (
            "Discourse/3.4.0",
            PLAIN
            | {"doNotStore": True, "sessionId": "https://example.org_7"}
            | {"requestedAttributes": {"TOXICITY": {"scoreType": "PROBABILITY"}}},
        ),
    ],
)
def test_the_requests_of_coral_and_discourse(client, toxic, agent, body):
    score = analyze(client, body, headers={"User-Agent": agent}).json()["attributeScores"]["TOXICITY"]["summaryScore"]
    assert score == {
        "value": pytest.approx(toxic(HATE, details=True)[0]["toxicity_probability"]),
        "type": "PROBABILITY",
    }


def test_both_attributes_with_spans_thresholds_and_the_token(client, toxic):
    text = f"{HATE} 🙂"
    asked = {"IDENTITY_ATTACK": {}, "TOXICITY": {"score_threshold": 1}, "THREAT": {}}
    body = {"comment": {"text": text}, "requested_attributes": asked, "languages": ["it-IT"], "clientToken": "t"}
    score = {"value": pytest.approx(toxic(text, details=True)[0]["hate_probability"]), "type": "PROBABILITY"}
    spans = [{"begin": 0, "end": len(text) + 1, "score": score}]
    assert analyze(client, body | {"dropUnsupportedAttributes": True}).json() == {
        "attributeScores": {"IDENTITY_ATTACK": {"spanScores": spans, "summaryScore": score}},
        "languages": ["it"],
        "detectedLanguages": ["it"],
        "clientToken": "t",
    }


@pytest.mark.parametrize(
    ("change", "kind", "message"),
    [
        ({"languages": ["it", "en"]}, "LANGUAGE_NOT_SUPPORTED_BY_ATTRIBUTE", "not support request languages: en"),
        ({"languages": ["en"]}, "LANGUAGE_NOT_SUPPORTED_BY_ATTRIBUTE", "Attribute TOXICITY does not support"),
        ({"requestedAttributes": {"SEVERE_TOXICITY": {}}}, "INVALID_REQUEST", "attribute: SEVERE_TOXICITY"),
        ({"requestedAttributes": {}}, "NO_REQUESTED_ATTRIBUTES", "Missing requested_attributes"),
        ({"comment": {"text": ""}}, "COMMENT_EMPTY", "must be non-empty"),
        ({"comment": {"text": "è" * 10_241}}, "COMMENT_TOO_LONG", "too long"),
        ({"comment": {"text": "a", "type": "HTML"}}, "INVALID_REQUEST", "comment.type"),
        ({"comment": {"text": 3}}, "INVALID_REQUEST", "comment.text"),
    ],
)
def test_refusals_have_perspectives_shape(client, change, kind, message):
    response = analyze(client, PLAIN | change)
    error = response.json()["error"]
    assert (response.status_code, error["code"], error["status"]) == (400, 400, "INVALID_ARGUMENT")
    assert error["details"][0]["errorType"] == kind and message in error["message"]


def test_keys_and_broken_bodies(client):
    assert analyze(client, PLAIN, params={}).json()["error"]["status"] == "PERMISSION_DENIED"
    assert "API key not valid" in analyze(client, PLAIN, params={"key": "è"}).json()["error"]["message"]
    assert analyze(client, PLAIN, params={}, headers={"Authorization": "Bearer segreto"}).status_code == 200
    assert client.post(ROUTE, params={"key": "segreto"}, content="{").json()["error"]["status"] == "INVALID_ARGUMENT"


def test_an_ensemble_without_toxicity_does_not_pretend_to_have_it(clf):
    with served(create_app(clf)) as address:
        assert "Unknown requested attribute: TOXICITY" in httpx2.post(address + ROUTE, json=PLAIN).text
