"""Posts to a URL that is itself a secret."""

from typing import Any

from flowmill.connectors import Connectors
from flowmill.connectors.messages.message import Message, Variables
from flowmill.connectors.restapi.direct import direct_request, login_name, parse_url
from flowmill.connectors.restapi.message import Handling, Reply
from flowmill.core.caller import Caller
from flowmill.core.codec import Values
from flowmill.core.problem import FlowmillError
from flowmill.expressions.authored import plain

SHORTEST_KEY = 8
"""A shorter part of a URL is taken for a plain word."""


async def post_to_webhook(message: Message, variables: Variables, connectors: Connectors, caller: Caller) -> Values:
    reply = await post(message.url, message.payload(), message, variables, connectors, caller)
    return {"status": reply.status, "body": reply.value()}


async def post(
    address: str, body: Any, message: Message, variables: Variables, connectors: Connectors, caller: Caller
) -> Reply:
    """An error names the URL's host and nothing more of it, even if the server quotes the rest."""
    url = parse_url(address)
    login = variables(login_name(url))
    request = direct_request("POST", url, plain(message.headers) or {}, body, login, message.id)
    parts = (*url.parts, *url.raw_parts, *url.query.values())
    request.secrets += [part for part in parts if len(part) >= SHORTEST_KEY]
    request.secrets += [path for path in (url.path, url.raw_path) if path != "/"]
    # A redirect that is followed turns into a GET, which succeeds with nothing delivered.
    reply = await connectors.send(request, caller, Handling(follows_redirects=False))
    if reply.status >= 300:
        cause = f"{url.host_port_subcomponent} answered with a redirect, and did not take the message"
        raise FlowmillError("bad-redirect", cause, "check the webhook's URL")
    return reply
