"""Where an AWS service is and who signs for it, from a definition's variables or else the operator's."""

from functools import partial

from flowmill.core.problem import FlowmillError
from flowmill.files.remote import aws_keys
from flowmill.files.remote.host import Given, Host, host_label

VARIABLES = (
    *("access_key_id", "secret_access_key", "session_token", "region", "endpoint"),
    *("role_arn", "external_id", "role_session_name", "sts_endpoint"),
)


class Account:
    """`given` are the `context-variables` of `root`, such as `s3://bucket`."""

    def __init__(self, root: str, given: Given, host: Host) -> None:
        self._root, self._given, self._host = root, given, host
        # Nothing of the operator's goes to an address that a definition chose.
        self._is_foreign = "endpoint" in given or "sts_endpoint" in given
        self._profile = {} if self._is_foreign else aws_keys.profile(host)
        region = given.get("region") or host.variable("AWS_REGION", "AWS_DEFAULT_REGION") or self._profile.get("region")
        self.region = host_label(region or "us-east-1", "a region")

    def endpoint(self, service: str) -> str:
        """Amazon's own in `region`, unless another is named."""
        given, host = self._given, self._host
        usual = host.variable(f"AWS_ENDPOINT_URL_{service.upper()}", "AWS_ENDPOINT_URL")
        named = (given.get("sts_endpoint") if service == "sts" else "") or given.get("endpoint") or usual
        if named := named or self._profile.get("endpoint_url", ""):
            return host.checked(named)
        return f"https://{service}.{self.region}.amazonaws.com{'.cn' if self.region.startswith('cn-') else ''}"

    def signing(self) -> tuple[aws_keys.Fetch | None, str, str]:
        """The way to keys, if there are any, what to call them, and how to give others."""
        given, host, sts = self._given, self._host, aws_keys.Sts(self.endpoint("sts"), self.region)
        fetch: aws_keys.Fetch | None = None
        signer, fix = "", f"give access_key_id and secret_access_key in the context-variables of {self._root}"
        if given.keys() & {"access_key_id", "secret_access_key"}:
            if not given.keys() >= {"access_key_id", "secret_access_key"}:
                raise FlowmillError("bad-credentials", f"{self._root} has only one of its two keys", fix)
            keys = aws_keys.Keys(given["access_key_id"], given["secret_access_key"], given.get("session_token"))
            fetch, signer = keys.fetch, "the definition's keys"
        elif self._is_foreign:
            fix += "; AWS_* keys are never sent to an endpoint that a definition names"
        else:
            fetch, signer = aws_keys.of_operator(host, self._profile, sts)
            fix += ", set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or turn on instance-credentials"
        if role := given.get("role_arn"):
            if fetch is None:
                raise FlowmillError("bad-credentials", f"there are no keys to assume {role} with", fix)
            fetch, signer = partial(sts.assume_role, host, fetch, given), f"the role {role}"
        return fetch, signer, fix
