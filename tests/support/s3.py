"""A fresh bucket on a real MinIO. Start one with `eval "$(.ci/services up)"`, and import the `s3` fixture."""

import os
import uuid
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from urllib.parse import urlsplit

import pytest

from tests.support.needs import missing


@cache
def client(endpoint, key, secret):
    """AWS's own SDK, so that what we write is read by other code than ours."""
    import botocore.config
    import botocore.session

    config = botocore.config.Config(s3={"addressing_style": "path"}, max_pool_connections=16, proxies={})
    return botocore.session.Session().create_client(
        "s3", "us-east-1", endpoint_url=endpoint, aws_access_key_id=key, aws_secret_access_key=secret, config=config
    )


class Bucket:
    def __init__(self):
        address = urlsplit(os.environ.get("FLOWMILL_TEST_S3_URL", ""))
        if not address.hostname:
            missing('FLOWMILL_TEST_S3_URL is not set: eval "$(.ci/services up)"')
        self.endpoint = f"{address.scheme}://{address.hostname}:{address.port}"
        self.name = f"test-{uuid.uuid4().hex[:12]}"
        self.root = f"s3://{self.name}"
        # As a definition gives them, under `context-variables: {<root>: ...}`.
        self.variables = {
            "endpoint": self.endpoint,
            "access_key_id": address.username,
            "secret_access_key": address.password,
        }
        # As an operator gives them.
        self.environ = {
            "AWS_ENDPOINT_URL": self.endpoint,
            "AWS_ACCESS_KEY_ID": address.username,
            "AWS_SECRET_ACCESS_KEY": address.password,
        }
        self.client = client(self.endpoint, address.username, address.password)
        self.client.create_bucket(Bucket=self.name)

    def url(self, key=""):
        return f"{self.root}/{key}"

    def put(self, key, data):
        self.client.put_object(Bucket=self.name, Key=key, Body=data)
        return self.url(key)

    def put_all(self, files):
        """`files` maps keys to text or bytes."""
        with ThreadPoolExecutor(8) as pool:
            return list(pool.map(self.put, files, files.values()))

    def get(self, key):
        """The bytes at a key or URL."""
        return self.client.get_object(Bucket=self.name, Key=key.removeprefix(self.url()))["Body"].read()

    def list(self, prefix=""):
        pages = self.client.get_paginator("list_objects_v2").paginate(Bucket=self.name, Prefix=prefix)
        return [each["Key"] for page in pages for each in page.get("Contents", [])]

    def unfinished_uploads(self):
        def under(prefix):
            found = self.client.list_multipart_uploads(Bucket=self.name, Prefix=prefix)
            return [each["Key"] for each in found.get("Uploads", [])]

        # Asked for no key in particular, MinIO lists those of other buckets too.
        return [key for candidate in sorted(set(under(""))) for key in under(candidate)]


@pytest.fixture
def s3():
    """The bucket is left for `.ci/services down` to remove."""
    return Bucket()
