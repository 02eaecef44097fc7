"""An S3 server on loopback, whose answers a test can replace."""

import threading

from moto.server import DomainDispatcherApplication, create_backend_app
from werkzeug.serving import make_server
from werkzeug.wrappers import Request, Response


class S3Server:
    """Moto, with one bucket named "bucket".

    The path of each request that `watches` accepts is added to `paths`. If `hook` is set, it gets
    that request and Moto's response, and may return another response.
    """

    def __init__(self, watches):
        self.watches = watches
        self.app, self.hook, self.paths = DomainDispatcherApplication(create_backend_app), None, []
        self.http = make_server("127.0.0.1", 0, self, threaded=True)
        self.options = {"aws_access_key_id": "test", "aws_secret_access_key": "test"}
        self.options |= {"aws_endpoint": f"http://127.0.0.1:{self.http.port}", "allow_http": True}
        threading.Thread(target=self.http.serve_forever, daemon=True).start()
        self.call("PUT", "/bucket")

    def __call__(self, environment, start):
        request = Request(environment)
        if not self.watches(request):
            return self.app(environment, start)
        self.paths.append(request.path)
        response = Response.from_app(self.app, environment, buffered=True)
        return (self.hook and self.hook(request, response) or response)(environment, start)

    def call(self, method, path, data=b""):
        signed = {
            "Authorization": "AWS4-HMAC-SHA256 Credential=test/20240101/us-east-1/s3/aws4_request"
        }
        where = f"http://127.0.0.1:{self.http.port}"
        request = Request.from_values(path, where, method=method, data=data, headers=signed)
        assert Response.from_app(self.app, request.environ).status_code < 300

    def upload(self, folder, prefix):
        for file in folder.rglob("*"):
            if file.is_file():
                self.call("PUT", f"/bucket/{prefix}/{file.relative_to(folder)}", file.read_bytes())
