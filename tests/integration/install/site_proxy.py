"""A site's proxy with a login, and behind it a mirror with a private CA. It forwards only to the lab's mirror.

Runs on a lab host. Usage: site_proxy.py PORT LOGIN_FILE CERTIFICATE_AND_KEY MIRROR
"""

import base64
import http.client
import ssl
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

NAME = "nexus.invalid"  # no name service knows it, so only the proxy leads there


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def answer(self, status, body=b""):
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        if status in (401, 407):
            self.send_header("WWW-Authenticate" if status == 401 else "Proxy-Authenticate", 'Basic realm="site"')
        self.end_headers()
        self.wfile.write(body)


class Mirror(Handler):
    def do_GET(self):
        upstream = http.client.HTTPConnection(sys.argv[4])
        upstream.request("GET", self.path, headers={"Authorization": self.headers.get("Authorization", "")})
        response = upstream.getresponse()
        self.answer(response.status, response.read())
        upstream.close()


class Proxy(Handler):
    def do_CONNECT(self):
        if self.headers["Proxy-Authorization"] != "Basic " + base64.b64encode(Path(sys.argv[2]).read_bytes()).decode():
            return self.answer(407)
        if self.path != f"{NAME}:443":
            return self.answer(403)
        self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(sys.argv[3])
        self.close_connection = True
        with context.wrap_socket(self.connection, server_side=True) as inside:
            return Mirror(inside, self.client_address, self.server)


if __name__ == "__main__":
    ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Proxy).serve_forever()
