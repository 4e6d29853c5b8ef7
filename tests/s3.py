"""An S3 server on loopback."""

import uuid

import pytest

# With these, boto3 asks neither AWS nor an instance's metadata service.
CREDENTIALS = {
    "AWS_ACCESS_KEY_ID": "test",
    "AWS_SECRET_ACCESS_KEY": "test",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_EC2_METADATA_DISABLED": "true",
    "NO_PROXY": "127.0.0.1",
    "no_proxy": "127.0.0.1",
}


@pytest.fixture(scope="session")
def s3_server():
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    yield f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    server.stop()


@pytest.fixture
def bucket(s3_server, monkeypatch, tmp_path_factory):
    """The URI of an empty bucket. Copies from it go to a cache of the test's own."""
    import boto3

    cache = tmp_path_factory.mktemp("cache")
    for name, value in (CREDENTIALS | {"AWS_ENDPOINT_URL": s3_server}).items():
        monkeypatch.setenv(name, value)
    for module in ("copies", "mirror"):
        monkeypatch.setattr(f"cluster.{module}.cache_folder", lambda: cache)
    name = uuid.uuid4().hex
    boto3.Session().client("s3").create_bucket(Bucket=name)
    return f"s3://{name}"
