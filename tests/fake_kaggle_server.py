"""A minimal fake of Kaggle's API. The real client reaches it as its HTTP proxy on loopback."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit


class FakeKaggleServer(ThreadingHTTPServer):
    """Serves `files` and `responses`, and records `calls` and `uploads`."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.files, self.calls, self.uploads = {}, [], []
        self.shutdown_event = threading.Event()
        self.submission = {"ref": 41, "status": "COMPLETE", "publicScore": "0.03", "privateScore": "0.04"}
        # By method: a body, a (status, body) pair, or None to block until shutdown.
        self.responses = {
            "IntrospectToken": {"active": True, "username": "tester"},
            "StartSubmissionUpload": {"token": "blob", "createUrl": f"{self.url}/upload"},
            "upload": {},
            "CreateSubmission": {"ref": 41, "message": "Submitted"},
            "GetSubmissionLimits": {"numAllowedNow": 4},
            "GetSubmission": self.submission,
            "ListSubmissions": {"submissions": [{"ref": 40, "status": "COMPLETE"}, self.submission]},
        }

    def get_requests(self, method):
        """Return the bodies of the recorded requests to `method`."""
        return [body for called_method, body in self.calls if called_method == method]


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    @property
    def method_name(self):
        return urlsplit(self.path).path.rpartition("/")[2]

    def read_body(self):
        return self.rfile.read(int(self.headers.get("Content-Length", 0)))

    def send_content(self, status, content, **headers):
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(content)}).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(content)

    def send_configured_response(self):
        response = self.server.responses[self.method_name]
        if response is None:
            self.server.shutdown_event.wait()
            return
        status, body = response if isinstance(response, tuple) else (200, response)
        self.send_content(status, json.dumps(body).encode(), **{"Content-Type": "application/json"})

    def do_POST(self):
        request = json.loads(self.read_body() or "{}")
        self.server.calls.append((self.method_name, request))
        if self.method_name in self.server.responses:
            return self.send_configured_response()
        file_name = next(name for name in self.server.files if name.startswith(request.get("fileName", "everything")))
        return self.send_content(302, b"", Location=f"{self.server.url}/files/{file_name}")

    def do_GET(self):
        self.send_content(200, self.server.files[self.method_name], **{"Content-Type": "application/octet-stream"})

    def do_PUT(self):
        self.server.uploads.append(self.read_body())
        self.send_configured_response()
