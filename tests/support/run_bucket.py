"""A bucket for the setting `files`, on the MinIO that `.ci/services` starts."""

import os
from contextlib import closing, contextmanager
from urllib.parse import urlsplit
from uuid import uuid4

from tests.support.definitions import task
from tests.support.needs import missing

WRITE = task(
    "file", "write", config={"action": "write", "from": "kept", "to": "note.txt"}, outputs={"note": "$['files'][0]"}
)
WAIT = task("wait", "approve", config={"resume": {}})
READ = task("file", "read", config={"action": "read", "from": "$.get('note')"}, outputs={"text": "$['text']"})


@contextmanager
def bucket_environ():
    from botocore.session import Session

    url = urlsplit(os.environ.get("FLOWMILL_TEST_S3_URL") or missing('no MinIO: eval "$(.ci/services up s3)"'))
    endpoint, name = f"http://{url.hostname}:{url.port}", f"runs-{uuid4().hex}"
    keys = {"aws_access_key_id": url.username, "aws_secret_access_key": url.password}
    with closing(Session().create_client("s3", "us-east-1", endpoint_url=endpoint, **keys)) as client:
        client.create_bucket(Bucket=name)
        try:
            environ = {key.upper(): value for key, value in keys.items()}
            yield environ | {"AWS_ENDPOINT_URL": endpoint, "FLOWMILL_FILES": f"s3://{name}/mill"}
        finally:
            for each in client.list_objects_v2(Bucket=name).get("Contents", []):
                client.delete_object(Bucket=name, Key=each["Key"])
            client.delete_bucket(Bucket=name)
