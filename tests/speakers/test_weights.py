"""Fetching CAM++, with a local server in ModelScope's place."""

import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pytest

from whisper_gpu import ModelError
from whisper_gpu.speakers import load_weights, weights
from whisper_gpu.speakers.weights import EMBEDDING, SEGMENTATION


@pytest.fixture
def hub(speaker_models, tmp_path, monkeypatch):
    """`load` finds the other network in a folder, and has an empty cache."""
    hub = SimpleNamespace(asked=[], status=200, data=(speaker_models / EMBEDDING.name).read_bytes())

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            hub.asked.append(self.path)
            self.send_response(hub.status)
            self.end_headers()
            self.wfile.write(hub.data)

    if not (path := speaker_models / SEGMENTATION.name).exists():
        path = weights._from_hugging_face(SEGMENTATION, weights.hub_folder(None))
    (tmp_path / SEGMENTATION.name).symlink_to(path)
    hub.load = lambda: load_weights(tmp_path, tmp_path / "cache")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        monkeypatch.setattr(weights, "MODELSCOPE", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", False)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield hub
        server.shutdown()


def test_it_is_downloaded_once(hub):
    assert hub.load().embedding.keys() == hub.load().embedding.keys()
    assert hub.asked == [f"/models/{EMBEDDING.repository}/resolve/master/{EMBEDDING.name}"]


@pytest.mark.parametrize(("status", "cause"), [(200, "wrong hash"), (404, "404")])
def test_a_bad_download_is_not_kept(hub, tmp_path, status, cause):
    hub.status, hub.data = status, b"<html>"
    with pytest.raises(ModelError, match=f"{cause}.*speaker_models"):
        hub.load()
    assert not (tmp_path / "cache").exists()


def test_offline_mode_is_kept(hub, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    with pytest.raises(ModelError, match="HF_HUB_OFFLINE"):
        hub.load()
    assert not hub.asked


def test_a_folder_with_other_bytes_is_refused(hub, tmp_path):
    (tmp_path / EMBEDDING.name).write_bytes(hub.data[:-1])
    with pytest.raises(ModelError, match="is damaged"):
        hub.load()


def test_a_folder_without_the_files_is_a_mistake(tmp_path):
    with pytest.raises(ModelError, match="holds neither"):
        load_weights(tmp_path)
