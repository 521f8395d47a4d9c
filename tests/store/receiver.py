"""A warehouse system's end of a webhook."""

import base64
import hashlib
import hmac
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from haulway.store import webhooks

SECRET = b"thirty-two bytes of a test secret"


class Warehouse(BaseHTTPRequestHandler):
    """Checks signatures as docs/events.md says to."""

    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        signed = f"{self.headers['webhook-id']}.{self.headers['webhook-timestamp']}.".encode() + body
        expected = "v1," + base64.b64encode(hmac.new(SECRET, signed, hashlib.sha256).digest()).decode()
        event = json.loads(body)
        status = self.server.answer(event) if self.headers["webhook-signature"] == expected else 401
        self.server.heard.append((self.path, status, event["subject"], event["kind"]))
        self.send_response(status)
        self.send_header("location", "/elsewhere")
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def warehouse(monkeypatch):
    monkeypatch.setenv("WMS_SECRET", "whsec_" + base64.b64encode(SECRET).decode())
    monkeypatch.setattr(webhooks, "FIRST_RETRY_S", 0.005)
    server = ThreadingHTTPServer(("127.0.0.1", 0), Warehouse)
    server.heard, server.answer, server.troubles = [], lambda event: 204, []
    server.accepted = lambda subject: [k for _, status, s, k in server.heard if (status, s) == (204, subject)]
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()
