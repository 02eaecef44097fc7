"""An S3 server on loopback, whose answers a test can replace."""

import contextlib
import re
import threading

import pyarrow as pa
import pyarrow.parquet as pq
from botocore.auth import S3SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from moto.server import DomainDispatcherApplication, create_backend_app
from werkzeug.serving import WSGIRequestHandler, make_server
from werkzeug.wrappers import Request, Response

OWNER = "AWS4-HMAC-SHA256 Credential=test/20240101/us-east-1/s3/aws4_request"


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
        signed = {"Authorization": OWNER}
        where = f"http://127.0.0.1:{self.http.port}"
        request = Request.from_values(path, where, method=method, data=data, headers=signed)
        assert Response.from_app(self.app, request.environ).status_code < 300

    def upload(self, folder, prefix):
        for file in folder.rglob("*"):
            if file.is_file():
                self.call("PUT", f"/bucket/{prefix}/{file.relative_to(folder)}", file.read_bytes())


class GuardedS3(S3Server):
    """Rejects what S3 would: unknown or expired keys, wrong signatures, and another region's requests.

    `signers` has the access key of each request that passed, and `rejections` the code of each other.
    """

    def __init__(self):
        super().__init__(lambda request: True)
        self.endpoint = self.options["aws_endpoint"]
        self.reset()

    def reset(self):
        self.keys, self.expired, self.signers, self.rejections = {}, set(), [], []
        self.region, self.may_list, self.is_public, self.probes = "us-east-1", True, False, 0
        self.hook = self.guard

    def issue(self, name, temporary=True):
        """Returns a new access key, its secret and its session token."""
        key = f"{name}{len(self.keys)}"
        self.keys[key] = f"secret-{key}", f"token-{key}" if temporary else None
        return key, *self.keys[key]

    def expire_all(self):
        self.expired |= self.keys.keys()

    def guard(self, request, response):
        signed = re.fullmatch(
            r"\S+ Credential=(\w+)/\d+/([\w-]+)/\S+, SignedHeaders=(\S+), Signature=(\w+)",
            request.headers.get("Authorization", ""),
        )
        if not signed:
            self.probes += request.method == "HEAD" and request.path == "/bucket"
            if not self.is_public:
                return self.reject(403, "AccessDenied")
            owner = request.environ | {"HTTP_AUTHORIZATION": OWNER}
            return Response.from_app(self.app, owner, buffered=True)
        key, region, names, signature = signed.groups()
        token = request.headers.get("x-amz-security-token")
        if region != self.region:
            return self.reject(301, "PermanentRedirect")
        if key not in self.keys:
            return self.reject(403, "InvalidAccessKeyId")
        if token != self.keys[key][1]:
            return self.reject(400, "InvalidToken", token)
        if signature != self.signature(request, key, names):
            return self.reject(403, "SignatureDoesNotMatch")
        if key in self.expired:
            return self.reject(400, "ExpiredToken", token)
        is_listing, is_missing = "list-type" in request.args, response.status_code == 404
        if self.may_list is not True and (is_missing or (is_listing and not self.may_list)):
            return self.reject(403, "AccessDenied")
        self.signers.append(key)

    def signature(self, request, key, names):
        headers = {name: request.headers[name] for name in names.split(";")}
        url = request.host_url + request.environ["RAW_URI"][1:]
        own = AWSRequest(request.method, url, headers)
        own.context["timestamp"] = request.headers["x-amz-date"]
        signer = S3SigV4Auth(Credentials(key, self.keys[key][0]), "s3", self.region)
        return signer.signature(signer.string_to_sign(own, signer.canonical_request(own)), own)

    def reject(self, status, code, token=None):
        self.rejections.append(code)
        body = f"<Error><Code>{code}</Code><Token-0>{token}</Token-0></Error>"
        return Response(body, status, {"x-amz-bucket-region": self.region})


class _Handler(WSGIRequestHandler):
    def make_environ(self):
        """Also keeps the headers that have an underscore in their names."""
        return super().make_environ() | {"headers": self.headers}


@contextlib.contextmanager
def serving(handle):
    """Serves a function from a request to a response on loopback, and gives the address."""
    server = make_server("127.0.0.1", 0, Request.application(handle), True, 1, _Handler)
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    try:
        yield f"http://127.0.0.1:{server.port}"
    finally:
        server.shutdown()


def parquet_bytes(ids, row_group_size=10):
    sink = pa.BufferOutputStream()
    pq.write_table(pa.table({"id": ids}), sink, row_group_size=row_group_size)
    return sink.getvalue().to_pybytes()
