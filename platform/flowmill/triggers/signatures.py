"""Whether a webhook's request was signed with a secret, as GitHub, Stripe and Slack each do it."""

import hmac
import re
from collections.abc import Mapping

MOST_SECONDS = 300
"""Between a signature's time and ours, so that a request which was overheard cannot be sent again later."""


def is_signed(body: bytes, headers: Mapping[str, str], secret: str, now: float) -> bool:
    def signs(sent: str, before_body: str = "") -> bool:
        right = hmac.new(secret.encode(), before_body.encode() + body, "sha256").hexdigest()
        return hmac.compare_digest(sent.encode(), right.encode())

    def is_recent(time: str) -> bool:
        return bool(re.fullmatch("[0-9]{1,12}", time)) and abs(now - int(time)) <= MOST_SECONDS

    if stripe := headers.get("stripe-signature"):
        fields = [each.strip().partition("=")[::2] for each in stripe.split(",")]
        time = dict(fields).get("t", "")
        # It has a signature for each secret while one is being replaced.
        return is_recent(time) and any(signs(sent, f"{time}.") for name, sent in fields[:10] if name == "v1")
    if slack := headers.get("x-slack-signature"):
        time = headers.get("x-slack-request-timestamp", "")
        return is_recent(time) and signs(slack.removeprefix("v0="), f"v0:{time}:")
    if re.match(rb"[0-9]+\.|v0:", body):  # what the others sign, sent as if it had no time
        return False
    return signs(headers.get("x-hub-signature-256", "").removeprefix("sha256="))
