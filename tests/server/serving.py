"""Real servers on loopback, and clients for them."""

import http.client
import json
import queue
import re
import threading
import time
from concurrent.futures import Future
from contextlib import closing, contextmanager
from typing import NamedTuple

import openai
from websockets.sync.client import connect

from whisper_gpu import load_model
from whisper_gpu.results import Segment, Word
from whisper_gpu.server.address import bind, url_of
from whisper_gpu.server.running import Server
from whisper_gpu.server.settings import Settings
from whisper_gpu.transcript import Transcript

PATIENCE = 120  # seconds; only a failing test waits this long
TRANSCRIPTIONS = "/v1/audio/transcriptions"
BOUNDARY = "a-boundary"
FORM_TYPE = {"Content-Type": f"multipart/form-data; boundary={BOUNDARY}"}


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)


def form(*parts, **fields):
    """Each part is the parameters of its Content-Disposition, and its bytes."""
    parts = [*((f'name="{k}"', str(v).encode()) for k, v in fields.items()), *parts]
    head = f"--{BOUNDARY}\r\nContent-Disposition: form-data; "
    body = b"".join(f"{head}{about}\r\n\r\n".encode() + data + b"\r\n" for about, data in parts)
    return body + f"--{BOUNDARY}--\r\n".encode()


def file_part(data=b"sound", name="a.wav"):
    return f'name="file"; filename="{name}"', data


class Reply(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def error(self):
        return openai.types.ErrorObject.model_validate(json.loads(self.body)["error"], strict=True)


def reply_on(connection):
    with closing(connection):
        response = connection.getresponse()
        return Reply(response.status, response.headers, response.read())


class Client:
    def __init__(self, url, key=None):
        self.url, self.key = url, key
        self.port = int(url.rpartition(":")[2])

    def openai(self, key=None):
        return openai.OpenAI(
            base_url=f"{self.url}/v1",
            api_key=key or self.key or "unused",
            max_retries=0,
            http_client=openai.DefaultHttpxClient(trust_env=False),
            _strict_response_validation=True,
        )

    def send(self, method, path, body=None, headers=None):
        """Start a request, and give its connection."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE)
        connection.request(method, path, body, headers or {})
        return connection

    def request(self, method, path, body=None, headers=None):
        return reply_on(self.send(method, path, body, headers))

    def start_post(self, body, headers=None):
        return self.send("POST", TRANSCRIPTIONS, body, FORM_TYPE | (headers or {}))

    def post(self, body, headers=None):
        return reply_on(self.start_post(body, headers))

    def live(self, query="", **arguments):
        url = f"ws://127.0.0.1:{self.port}/v1/audio/live?{query}"
        return connect(url, proxy=None, open_timeout=PATIENCE, max_queue=None, **arguments)

    def metric(self, name):
        reply = self.request("GET", "/metrics", headers={"Authorization": f"Bearer {self.key}"})
        found = re.search(f"^{re.escape(name)} (.*)$", reply.body.decode(), re.M)
        return float(found[1]) if found else 0


class Running(Client):
    """A server in a thread of the tests' process."""

    def __init__(self, model, load=load_model, **given):
        settings = Settings(**{"port": 0, "beam_size": 1} | given)
        socket = bind(settings)
        super().__init__(url_of(socket), settings.api_key)
        self.server = Server(model, settings, load)
        self._thread = threading.Thread(target=self.server.run, args=[[socket]], daemon=True)
        self._thread.start()
        wait_until(lambda: self.server.started)

    @contextmanager
    def frozen(self):
        """Its connections stay open, and nothing is answered."""
        thaw = threading.Event()
        self.server._loop.call_soon_threadsafe(thaw.wait)
        try:
            yield
        finally:
            thaw.set()

    def drop_clients(self):
        self.server._loop.call_soon_threadsafe(self.server._drop_clients)

    def close(self):
        if self._thread.is_alive():
            for _ in range(2):  # the second drops whatever a test left open
                self.server.handle_exit(0, None)
        self._thread.join(PATIENCE)
        assert not self._thread.is_alive()


class Call(NamedTuple):
    path: str
    options: dict
    future: Future


class HeldModel:
    """Keeps each submitted recording waiting until a test answers it. The rest is the model's."""

    def __init__(self, model):
        self._model, self._calls = model, queue.SimpleQueue()

    def __getattr__(self, name):
        return getattr(self._model, name)

    def submit(self, path, **options):
        call = Call(path, options, Future())
        self._calls.put(call)
        return call.future

    def next_call(self):
        return self._calls.get(timeout=PATIENCE)

    def has_calls(self):
        return not self._calls.empty()


def said(*lines, **more):
    """A transcript with a second for each word."""
    segments, time = [], 0
    for line in lines:
        words = [Word(f" {w}", time + i, time + i + 1, 1.0) for i, w in enumerate(line.split())]
        segments.append(Segment(start=time, end=words[-1].end, text=f" {line}", words=words))
        time += len(words)
    text = "".join(segment.text for segment in segments)
    return Transcript(text=text, segments=segments, language="en", duration=time, **more)
