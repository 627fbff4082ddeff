"""An HTTP proxy on loopback that records requests to a server, and spoils some."""

import http.client
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Proxy(ThreadingHTTPServer):
    """`fault(request)` gives None, a status, a body to answer 200 with, "drop", "lose answer" or "cut answer"."""

    def __init__(self, target):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.target, self.url = target, f"http://127.0.0.1:{self.server_port}"
        self.fault = lambda request: None
        self.requests, self.faults, self.bytes_sent = [], [], 0
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def __exit__(self, *failure):
        self.shutdown()
        self.server_close()

    def once(self, method, fault):
        faults = iter([fault])
        self.fault = lambda request: next(faults, None) if request.command == method else None


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def relay(self):
        proxy, body = self.server, self.rfile.read(int(self.headers.get("Content-Length", 0)))
        proxy.requests.append((self.command, self.path, self.headers))
        if fault := proxy.fault(self):
            proxy.faults.append(fault)
        self.close_connection = isinstance(fault, str)
        if fault == "drop":
            return
        if isinstance(fault, bytes):
            status, headers, body = 200, [("Content-Length", len(fault))], fault
        elif isinstance(fault, int):
            body = b"<Error><Code>Trouble</Code><Message>made up</Message></Error>"
            status, headers = fault, [("Content-Length", len(body))]
        else:
            server = http.client.HTTPConnection("127.0.0.1", proxy.target)
            server.request(self.command, self.path, body or None, dict(self.headers))
            answer = server.getresponse()
            status, body = answer.status, answer.read()
            headers = [(name, value) for name, value in answer.getheaders() if name != "Transfer-Encoding"]
            headers += [("Content-Length", len(body))] * (answer.getheader("Content-Length") is None)
            server.close()
        if fault == "lose answer":
            return
        self.send_response_only(status)
        for name, value in headers:
            self.send_header(name, value)
        self.end_headers()
        proxy.bytes_sent += len(body)
        if self.command != "HEAD":
            self.wfile.write(body[: len(body) // 2] if fault == "cut answer" else body)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = relay
