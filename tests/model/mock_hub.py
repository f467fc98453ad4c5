"""The part of the Hugging Face Hub that serves files, on a loopback port."""

import hashlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class MockHub(ThreadingHTTPServer):
    """Every repository holds `files`, a name to its bytes."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.files = {}
        self.served = []  # the names of the files that were sent whole
        self.skipped = {}  # for each of them, the bytes at its start that were not asked for
        self.commit = "c0ffee" + "0" * 34  # where the main branch is
        self.cut = None  # the name of a file whose transfer breaks off
        self.refusal = None  # a status and the hub's code for the error, to answer everything with
        self.is_reachable = True


class _Handler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self._start()

    def do_GET(self):
        hub = self.server
        name = self._start()
        if name and name != hub.cut:
            hub.served.append(name)
            hub.skipped[name] = self._first_byte()
            self.wfile.write(hub.files[name][self._first_byte() :])
        elif name:
            self.wfile.write(hub.files[name][: len(hub.files[name]) // 2])
            hub.is_reachable = False

    def _first_byte(self):
        return int(self.headers.get("Range", "0").removeprefix("bytes=").removesuffix("-"))

    def _start(self):
        """Sends the headers, and returns the name of the file if it is there."""
        hub = self.server
        if not hub.is_reachable:
            return None
        name = self.path.rpartition("/")[2]
        status, error = hub.refusal or (
            (200, None) if name in hub.files else (404, "EntryNotFound")
        )
        body = b"" if error else hub.files[name]
        self.send_response(206 if self._first_byte() else status)
        self.send_header("X-Repo-Commit", hub.commit)
        self.send_header("ETag", f'"{hashlib.sha256(body).hexdigest()}"')
        self.send_header("Content-Length", str(len(body) - self._first_byte()))
        if error:
            self.send_header("X-Error-Code", error)
        self.end_headers()
        return None if error else name

    def log_message(self, *_):
        pass
