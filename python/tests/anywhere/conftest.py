import contextlib

import pytest
from pyspark.sql import SparkSession

from anywhere import sessions


@pytest.fixture(scope="session")
def kind(request):
    """One of jar, no-jar, connect-jar and connect-no-jar."""
    return request.config.getoption("--session")


@pytest.fixture(scope="session")
def has_jar(kind):
    return not kind.endswith("no-jar")


@pytest.fixture(scope="session")
def other_session(request, kind, has_jar, tmp_path_factory):
    folder = tmp_path_factory.mktemp("session")
    with contextlib.ExitStack() as stack:
        if kind == "no-jar":
            spark = sessions.classic_with_no_jar(folder)
        else:
            remote = request.config.getoption("--remote")
            remote = remote or stack.enter_context(sessions.connect_server(folder, has_jar))
            spark = SparkSession.builder.remote(remote).getOrCreate()
            if not has_jar:
                sessions.refuse_as_serverless(stack.enter_context(pytest.MonkeyPatch.context()))
        yield spark
        spark.stop()


@pytest.fixture
def spark(request, kind):
    """With the jar, it is the classic session of all other tests, and its leak test."""
    return request.getfixturevalue("spark" if kind == "jar" else "other_session")
