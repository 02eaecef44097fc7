"""S3 with the profiles, logins and regions that people have, from servers on loopback."""

import datetime
import hashlib
import json
import pickle
import sys
import threading
import time
import traceback
import types

import pytest
import spark_tensor as st
from helpers import refused, run_python
from s3_server import GuardedS3, parquet_bytes, serving
from spark_tensor._storage._files import _access, _credentials, _retries
from werkzeug.wrappers import Response

import torch

IDS = list(range(40))
TABLE = "s3://bucket/guarded"


@pytest.fixture(scope="module")
def s3_server():
    server = GuardedS3()
    server.call("PUT", "/bucket/guarded/a.parquet", parquet_bytes(IDS[:20]))
    server.call("PUT", "/bucket/guarded/b.parquet", parquet_bytes(IDS[20:]))
    yield server
    server.http.shutdown()


@pytest.fixture
def s3(s3_server, monkeypatch):
    s3_server.reset()
    monkeypatch.setattr(_access, "_regions", {})
    monkeypatch.setattr(_retries, "pause", lambda seconds: None)
    return s3_server


@pytest.fixture
def aws(s3):
    """AWS's other services: the SSO portal, STS, a machine's role, and a company's own key service."""
    state = types.SimpleNamespace(calls=[], outage=0)

    def handle(request):
        state.calls.append(request.path)
        if state.outage:
            state.outage -= 1
            return Response("{}", 503)
        if request.path == "/federation/credentials":
            if request.environ["headers"]["x-amz-sso_bearer_token"] != "login":
                return Response("{}", 401, {"x-amzn-ErrorType": "UnauthorizedException"})
            keys = dict(zip(("accessKeyId", "secretAccessKey", "sessionToken"), s3.issue("sso")))
            keys["expiration"] = int(in_hours(1).timestamp() * 1000)
            return Response(json.dumps({"roleCredentials": keys}))
        if request.path == "/":
            assert "Credential=base/" in request.headers["Authorization"]
            keys = "".join(f"<{k}>{v}</{k}>" for k, v in process_output(s3, "role").items())
            result = f"<AssumeRoleResult><Credentials>{keys}</Credentials></AssumeRoleResult>"
            return Response(f"<AssumeRoleResponse>{result}</AssumeRoleResponse>")
        if request.path.endswith("/security-credentials/name"):
            keys = process_output(s3, "machine")
            return Response(json.dumps(keys | {"Token": keys["SessionToken"]}))
        if request.path.startswith("/latest/"):
            return Response("name")
        if request.path == "/keys":
            return Response(json.dumps(process_output(s3, "process") | {"Version": 1}))
        return Response(status=404)

    with serving(handle) as state.url:
        yield state


@pytest.fixture
def home(s3, aws, tmp_path, monkeypatch):
    """Returns what writes a file in ~/.aws. Every service's endpoint is on loopback."""
    monkeypatch.setenv("HOME", str(tmp_path))
    # Botocore has expanded ~ when it was imported.
    for each in ("credentials.SSOProvider", "tokens.SSOTokenProvider"):
        monkeypatch.setattr(f"botocore.{each}._SSO_TOKEN_CACHE_DIR", f"{tmp_path}/.aws/sso/cache")
    monkeypatch.delenv("AWS_CONFIG_FILE")
    monkeypatch.delenv("AWS_SHARED_CREDENTIALS_FILE")
    monkeypatch.setenv("AWS_ENDPOINT_URL", s3.endpoint)
    for service in ("SSO", "SSO_OIDC", "STS"):
        monkeypatch.setenv(f"AWS_ENDPOINT_URL_{service}", aws.url)

    def write(name, *lines):
        (tmp_path / ".aws" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / ".aws" / name).write_text("\n".join(lines) + "\n")

    return write


def in_hours(hours):
    return datetime.datetime.now(datetime.timezone.utc) + datetime.timedelta(hours=hours)


def process_output(s3, name):
    keys = dict(zip(("AccessKeyId", "SecretAccessKey", "SessionToken"), s3.issue(name)))
    return keys | {"Expiration": in_hours(1).isoformat()}


def static_keys(s3, name):
    key, secret, _ = s3.issue(name, temporary=False)
    return f"aws_access_key_id = {key}\naws_secret_access_key = {secret}"


def set_keys(monkeypatch, keys):
    for name, value in zip(("ACCESS_KEY_ID", "SECRET_ACCESS_KEY", "SESSION_TOKEN"), keys):
        monkeypatch.setenv(f"AWS_{name}", value)


def process_profile(aws):
    code = f"import urllib.request as r; print(r.urlopen('{aws.url}/keys').read().decode())"
    return f'credential_process = {sys.executable} -S -c "{code}"'


def sso_profile(home, token="login", hours=8):
    session = [
        "[sso-session work]",
        "sso_region = eu-west-1",
        "sso_start_url = https://sso.invalid",
    ]
    account = ["sso_session = work", "sso_account_id = 111122223333", "sso_role_name = reader"]
    home("config", "[default]", *account, *session)
    login = {"accessToken": token, "expiresAt": in_hours(hours).isoformat()}
    home(f"sso/cache/{hashlib.sha1(b'work').hexdigest()}.json", json.dumps(login))


def provider_of(aws):
    """Returns a closure, which the standard pickler refuses."""
    url = f"{aws.url}/keys"

    def provider():
        from urllib.request import urlopen

        keys = json.load(urlopen(url))
        return {
            "access_key_id": keys["AccessKeyId"],
            "secret_access_key": keys["SecretAccessKey"],
            "token": keys["SessionToken"],
            "expires_at": datetime.datetime.fromisoformat(keys["Expiration"]),
        }

    return provider


def signers(s3, read):
    """Returns the access keys with which the store was read during a call."""
    s3.signers = []
    read()
    return set(s3.signers)


def test_credentials_are_chosen_as_the_aws_cli_does(s3, home, open_table, monkeypatch):
    def chosen(**options):
        return signers(s3, lambda: open_table(TABLE, storage_options=options))

    home("credentials", "[default]", static_keys(s3, "default"), "[a]", static_keys(s3, "a"))
    home("config", "[profile b]", static_keys(s3, "b"))
    assert chosen() == {"default0"}
    monkeypatch.setenv("AWS_PROFILE", "a")
    assert chosen() == {"a1"}
    set_keys(monkeypatch, s3.issue("environment"))
    assert chosen() == {"environment3"}
    assert chosen(profile="b") == chosen(aws_profile="b") == {"b2"}
    # The environment's session token is not for these keys.
    key, secret, _ = s3.issue("option", temporary=False)
    assert chosen(aws_access_key_id=key, aws_secret_access_key=secret) == {"option4"}
    assert chosen(config={"access_key_id": key, "secret_access_key": secret}) == {"option4"}
    s3.is_public = True
    assert chosen(skip_signature=True) == set() and not s3.rejections


def test_a_profile_gives_the_endpoint_and_the_region(s3, aws, home, open_table, monkeypatch):
    s3.region = "eu-north-1"
    profile = ["[default]", static_keys(s3, "a"), "region = eu-north-1"]
    home("config", *profile, f"endpoint_url = {aws.url}")
    assert len(open_table(TABLE)) == 40
    monkeypatch.delenv("AWS_ENDPOINT_URL")
    services = ["services = own", "[services own]", "s3 =", f"  endpoint_url = {s3.endpoint}"]
    home("config", *profile, f"endpoint_url = {aws.url}", *services)
    assert len(open_table(TABLE)) == 40
    home("config", *profile, f"endpoint_url = {s3.endpoint}")
    data = open_table(TABLE)
    assert s3.endpoint in data._store.index.folder.origin
    monkeypatch.setenv("AWS_ENDPOINT_URL_S3", aws.url)
    assert len(open_table(TABLE, storage_options={"endpoint": s3.endpoint})) == 40
    assert not s3.rejections and not aws.calls


@pytest.mark.parametrize("kind", ["sso", "role", "process", "machine", "provider", "rewritten"])
def test_expired_credentials_are_replaced_once(s3, aws, home, open_table, monkeypatch, kind):
    options = {"credential_provider": provider_of(aws)} if kind == "provider" else None
    if kind == "sso":
        sso_profile(home)
    elif kind == "role":
        home("credentials", "[base]", "aws_access_key_id = base", "aws_secret_access_key = x")
        role = "role_arn = arn:aws:iam::111122223333:role/reader"
        home("config", "[default]", role, "source_profile = base")
    elif kind == "process":
        home("config", "[default]", process_profile(aws))
    elif kind == "machine":
        monkeypatch.setenv("AWS_EC2_METADATA_SERVICE_ENDPOINT", aws.url)
        monkeypatch.delenv("AWS_EC2_METADATA_DISABLED")
    elif kind == "rewritten":
        home("credentials", "[default]", static_keys(s3, "a"))
    data = open_table(TABLE, storage_options=options)
    assert data[0] == {"id": 0} and len(s3.keys) == 1
    s3.expire_all()
    if kind == "rewritten":
        home("credentials", "[default]", static_keys(s3, "a"))
    assert data[:]["id"].tolist() == IDS
    assert len(s3.keys) == 2 and set(s3.rejections) == {"ExpiredToken"}


def test_credentials_are_renewed_early_and_outlast_an_outage(
    s3, aws, home, open_table, monkeypatch
):
    sso_profile(home)
    data, start = open_table(TABLE), time.time()

    def after(minutes, row):
        clock = types.SimpleNamespace(time=lambda: start + 60 * minutes)
        monkeypatch.setattr(_credentials, "time", clock)
        return signers(s3, lambda: data[row])

    assert after(50, 0) == {"sso0"} and len(aws.calls) == 1
    aws.outage = 1
    assert after(56, 10) == {"sso0"} and len(aws.calls) == 2
    assert "sso0" not in after(57, 20)
    aws.outage = 6
    assert after(61, 30) and not aws.outage and not s3.rejections


def test_a_lack_of_credentials_says_what_to_do(s3, aws, home, open_table, monkeypatch):
    with refused(TABLE, "no AWS credentials", "AWS_PROFILE", "skip_signature"):
        open_table(TABLE)
    with refused("no AWS credentials"):
        open_table(TABLE, storage_options={"metadata_endpoint": f"{aws.url}/none"})
    for login in ({"hours": -1}, {"token": "revoked"}):
        sso_profile(home, **login)
        with refused('profile "default"', "expired", "aws sso login --profile default"):
            open_table(TABLE)
    sso_profile(home)
    assert len(open_table(TABLE)) == 40
    home("config", "[default]", "credential_process = sh -c 'echo the vault is sealed >&2; false'")
    with refused("the vault is sealed", "aws sts get-caller-identity"):
        open_table(TABLE)
    for command in ("no-such-program", "echo no json"):
        home("config", "[default]", f"credential_process = {command}")
        with refused('profile "default" gives no credentials'):
            open_table(TABLE)
    role = ["role_arn = arn:aws:iam::111122223333:role/reader", "mfa_serial = arn:aws:iam::1:mfa/a"]
    home("config", "[default]", *role, "source_profile = a", "[profile a]", static_keys(s3, "a"))
    with refused("MFA code"):
        open_table(TABLE)
    monkeypatch.setenv("AWS_PROFILE", "misspelt")
    with refused("misspelt", "could not be found"):
        open_table(TABLE)
    home("config", "no section")
    with refused(".aws/config", "Mend it"):
        open_table(TABLE)
    home("config", "")
    with refused("credential_provider", "ZeroDivisionError"):
        open_table(TABLE, storage_options={"credential_provider": lambda: 1 / 0})


def test_a_rejection_is_named_and_its_token_is_not(s3, home, open_table, monkeypatch):
    set_keys(monkeypatch, keys := s3.issue("environment"))
    data = open_table(TABLE)
    s3.expire_all()
    with pytest.raises(st.TensorError, match="ExpiredToken") as raised:
        data[0]
    assert keys[2] not in "".join(traceback.format_exception(raised.value))
    set_keys(monkeypatch, s3.issue("environment"))
    assert data[0] == {"id": 0}
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    with refused("SignatureDoesNotMatch"):
        open_table(TABLE)


@pytest.mark.parametrize("options", [{}, {"aws_region": "us-west-2"}])
def test_a_bucket_s_region_is_discovered_once(s3, home, open_table, monkeypatch, options):
    set_keys(monkeypatch, s3.issue("environment"))
    s3.region = "ap-south-1"
    files = [f"{TABLE}/a.parquet", f"{TABLE}/b.parquet"]
    assert len(open_table(files, storage_options=options)) == 40
    s3.rejections = []
    assert open_table(TABLE, storage_options=options)[:]["id"].tolist() == IDS
    assert s3.probes == 1 and not s3.rejections


def test_files_open_with_no_right_to_list(s3, home, open_table, monkeypatch):
    set_keys(monkeypatch, s3.issue("environment"))
    s3.may_list = False
    assert open_table(f"{TABLE}/a.parquet")[:]["id"].tolist() == IDS[:20]
    assert open_table([f"{TABLE}/b.parquet", f"{TABLE}/a.parquet"])[:]["id"].tolist() == IDS
    with refused("c.parquet", "403", "a missing file is denied too"):
        open_table(f"{TABLE}/c.parquet")
    for path in (TABLE, f"{TABLE}/*"):
        with refused("AccessDenied", "list of files"):
            open_table(path)
    s3.may_list = "a prefix alone"
    assert len(open_table(TABLE)) == 40


@pytest.mark.parametrize(
    ("start", "kind"),
    [
        ("fork", "process"),
        ("fork", "provider"),
        pytest.param("spawn", "process", marks=pytest.mark.deployed),
        pytest.param("spawn", "provider", marks=pytest.mark.deployed),
    ],
)
def test_a_data_loader_s_worker_renews_them(s3, aws, home, open_table, start, kind):
    home("config", "[default]", process_profile(aws))
    provider, lock = provider_of(aws), threading.Lock()
    # A fork needs no pickle at all.
    locked = (lambda: lock and provider()) if start == "fork" else provider
    data = open_table(
        TABLE, storage_options={"credential_provider": locked} if kind == "provider" else None
    )

    def expire_after_each_block(request, response):
        rejection = s3.guard(request, response)
        if not rejection and request.range and request.range.ranges[0][0] > 0:
            s3.expire_all()
        return rejection

    s3.hook = expire_after_each_block
    workers = {"num_workers": 1, "multiprocessing_context": start, "timeout": 120}
    batches = torch.utils.data.DataLoader(data, 10, **workers)
    assert [row for batch in batches for row in batch["id"].tolist()] == IDS
    assert s3.rejections.count("ExpiredToken") >= 3


def test_a_pickle_takes_a_closure_and_no_credentials(s3, aws, home, open_table):
    provider, lock = provider_of(aws), threading.Lock()
    pickled = pickle.dumps(open_table(TABLE, storage_options={"credential_provider": provider}))
    s3.expire_all()
    assert b"secret-" not in pickled and pickle.loads(pickled)[39] == {"id": 39}
    data = open_table(TABLE, storage_options={"credential_provider": lambda: lock and provider()})
    with refused("storage_options", "another process", "lock"):
        pickle.dumps(data)


def test_run_workers_renews_them(spark, s3, aws, open_table):
    def train(worker):
        return [row for batch in worker for row in batch["id"].tolist()]

    options = {"credential_provider": provider_of(aws), "endpoint": s3.endpoint}
    data = open_table(TABLE, storage_options=options)

    def expire_at_the_first_block(request, response):
        if request.range and request.range.ranges[0][0] > 0 and not s3.expired:
            s3.expire_all()
        return s3.guard(request, response)

    s3.hook = expire_at_the_first_block
    rows = st.run_workers(data, train, num_workers=2, batch_size=10, use_torch=False)
    assert sorted(rows[0] + rows[1]) == IDS and "ExpiredToken" in s3.rejections


def test_keys_in_the_environment_need_no_botocore(s3, home, tmp_path, monkeypatch):
    home("config", "[default]", "region = us-east-1")
    set_keys(monkeypatch, s3.issue("environment"))
    code = f"""
import os, sys, spark_tensor as st
print(len(st.open("{TABLE}")), "botocore.session" in sys.modules)
sys.modules["botocore"] = None
print(len(st.open("{TABLE}")))
del os.environ["AWS_ACCESS_KEY_ID"]
try:
    st.open("{TABLE}")
except st.TensorError as refusal:
    print("pip install botocore" in str(refusal))
"""
    assert run_python(code).split() == ["40", "False", "40", "True"]
