import asyncio
import json
import re
import socket
import subprocess
import sys
import threading
import time

import httpx2
import pytest
from huggingface_hub import InferenceClient
from serving import served
from tiny import CALM, HATE
from transformers import pipeline

from hs_hub.interruption import allow_interruption, interruptible
from hs_hub.serving.app import create_app
from hs_hub.serving.batcher import Batcher, QueueFull


@pytest.fixture(scope="module")
def app(clf):
    return create_app(clf)


@pytest.fixture(scope="module")
def client(app):
    with served(app) as address, httpx2.Client(base_url=address) as connection:
        yield connection


@pytest.mark.parametrize("path", ["", "/classify"])
def test_the_inference_client_works(client, clf, path):
    inference = InferenceClient(f"{client.base_url}{path}")
    first, second = inference.text_classification(HATE)
    assert (first.label, second.label) == ("hate", "not_hate") and first.score == pytest.approx(clf(HATE)[0]["score"])
    assert len(inference.text_classification(CALM, top_k=1, function_to_apply="softmax")) == 1


def test_lists_explanations_health_and_docs(client):
    results = client.post(
        "/classify", json={"inputs": [HATE, CALM], "parameters": {"details": True, "vote": "soft"}}
    ).json()
    assert [both[0]["label"] for both in results] == ["hate", "not_hate"] and "votes" in results[0][0]
    (result,) = client.post("/explain", content=r'{"inputs": "sole schifo \ud83d"}').json()
    assert result["explanation"][0]["word"] == "schifo"
    assert client.post("/classify", json={"inputs": []}).json() == []
    assert client.get("/health").json()["members"] == 6
    assert client.get("/openapi.json").json()["paths"].keys() == {
        "/classify",
        "/explain",
        "/health",
        "/v1alpha1/comments:analyze",
    }


@pytest.mark.parametrize(
    ("body", "status", "message"),
    [
        ("{", 400, "not JSON"),
        ("[" * 100_000, 400, "not JSON"),
        (b'{"inputs": "\xe8"}', 400, "not JSON"),
        ('{"text": "a"}', 422, 'no "inputs"'),
        ('{"inputs": ["a", 3]}', 422, "inputs[1] is 3"),
        ('{"inputs": "a", "parameters": {"topk": 1}}', 422, "parameters.topk"),
        ('{"inputs": "a", "parameters": {"runs": 1000000000}}', 422, "runs is"),
        ('{"inputs": "a", "parameters": {"sample": {"x": 1}}}', 422, "family 'x'"),
        ('{"inputs": "' + "a" * 100_001 + '"}', 422, "the limit is 100,000"),
        ('{"inputs": [' + '"a",' * 256 + '"a"]}', 413, "257 texts"),
        (" " * 1_000_001, 413, "1,000,000 bytes"),
    ],
    ids=range(11),
)
def test_a_bad_request_is_told_why_and_harms_no_other(client, body, status, message):
    response = client.post("/classify", content=body)
    assert response.status_code == status and message in response.json()["error"]
    assert client.post("/classify", json={"inputs": HATE}).status_code == 200


def test_a_full_queue_answers_429(client, app, monkeypatch):
    monkeypatch.setattr(app.state.batcher, "limit", 1)
    response = client.post("/classify", json={"inputs": [HATE, CALM]})
    assert response.status_code == 429 and response.headers["Retry-After"]


def test_waiting_requests_run_together_and_fail_alone():
    batches = []

    def classify(texts):
        batches.append(texts)
        return [10 // int(text) for text in texts]

    async def ask_all():
        batcher = Batcher(classify, limit=3)
        return await asyncio.gather(*(batcher.submit([text], {}) for text in "1052"), return_exceptions=True)

    one, zero, five, refused = asyncio.run(ask_all())
    assert batches[0] == ["1", "0", "5"] and (one, five) == ([10], [2])
    assert isinstance(zero, ZeroDivisionError) and isinstance(refused, QueueFull)


class Endless:
    """Stands in for a pipeline that never finishes a long text, so that nothing here depends on its speed."""

    def __init__(self):
        self.started, self.stopped = threading.Event(), threading.Event()

    def __call__(self, texts, **_):
        if len(texts[0]) < 1000:
            return texts
        self.started.set()
        try:
            while True:
                time.sleep(0.005)
                allow_interruption()
        finally:
            self.stopped.set()


def sent(address, body, length=None):
    """A connection that has sent a request, and waits."""
    connection = socket.create_connection(("127.0.0.1", int(address.rpartition(":")[2])))
    head = f"POST /classify HTTP/1.1\r\nHost: localhost\r\nContent-Length: {length or len(body)}\r\n\r\n"
    connection.sendall((head + body).encode())
    return connection


def test_a_short_request_passes_long_ones_whose_work_stops_when_their_clients_leave():
    endless, largest = Endless(), json.dumps({"inputs": ["casa " * 750] * 256})
    with served(app := create_app(endless)) as address:
        app.state.batcher.limit = 256
        with sent(address, largest):
            assert endless.started.wait(30)
            with sent(address, largest):  # it fills the queue, but only for requests of its own size
                assert httpx2.post(address, json={"inputs": "breve"}, timeout=30).json() == ["breve"]
            assert not endless.stopped.is_set()
        assert endless.stopped.wait(30)


@pytest.mark.parametrize("mode", ["full", "fast"])
def test_texts_classified_in_the_middle_of_another_change_neither(run, mode):
    clf, long = pipeline("haspeede-ensemble", model=str(run), mode=mode), f"{CALM}. " * 40 + HATE
    inner = []

    def classify_another():
        with interruptible(lambda: None):
            inner.append(clf(CALM) if len(inner) % 50 == 0 else inner[0])

    with interruptible(classify_another):
        outer = clf(long)
    scores = [result[0]["score"] for result in (outer, *inner)]
    assert len(inner) > 50 and scores == pytest.approx(
        [clf(long)[0]["score"], *[clf(CALM)[0]["score"]] * len(inner)], abs=1e-4
    )


def test_keys_and_hosts(client, clf, cli, monkeypatch):
    assert client.get("/health", headers={"Host": "other.example"}).status_code == 400
    with served(create_app(clf, api_key="segreto")) as address:
        for headers in ({}, {"Authorization": "Bearer no"}):
            assert httpx2.post(f"{address}/explain", json={"inputs": HATE}, headers=headers).status_code == 401
        assert InferenceClient(address, api_key="segreto").text_classification(HATE)[0].label == "hate"
    monkeypatch.delenv("HS_HUB_API_KEY", raising=False)
    assert "Set an API key" in cli("serve", "--host", "0.0.0.0", fails=True)


def test_the_command_names_its_model_logs_no_text_and_ends_despite_a_stalled_request(run):
    command = [sys.executable, "-m", "hs_hub", "serve", "--port", "0", "--model", run]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, encoding="utf-8") as process:
        try:
            start = [
                line
                for _, line in zip(
                    range(2), (line for line in process.stdout if line.startswith(("Model", "Listen"))), strict=False
                )
            ]
            assert "Licence: NONE STATED" in start[0] and "http://127.0.0.1:" in start[1]
            address = start[1].split()[-1]
            stalled = sent(address, "{", length=100)
            for route in ("classify", "v1alpha1/comments:analyze"):
                for body in ({"inputs": HATE}, {"inputs": [HATE, 1]}):
                    httpx2.post(f"{address}/{route}?key=schifo", json=body, timeout=60)
        finally:
            process.terminate()
        with stalled:
            assert b" 503 " in stalled.recv(100)
        assert not re.search("schifo|Traceback", process.stdout.read())
