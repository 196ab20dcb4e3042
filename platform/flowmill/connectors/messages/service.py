"""Hands each message to the code for its route."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from flowmill.connectors.messages.message import Message, Route, Variables, route_of
from flowmill.core.caller import Caller
from flowmill.core.codec import Values
from flowmill.core.problem import FlowmillError
from flowmill.core.settings import Settings

if TYPE_CHECKING:
    from flowmill.access.network import Network
    from flowmill.connectors import Connectors
    from flowmill.connectors.brokers import Brokers

_FOR_MAIL = ("html", "cc", "bcc", "reply_to", "sender", "attachments")


class Messages:
    def __init__(
        self,
        settings: Settings,
        network: "Network",
        guard: Callable[[str], None],
        connectors: "Callable[[], Connectors]",
        brokers: "Callable[[], Brokers]",
    ) -> None:
        """`guard` is given each password that is used, to mask it."""
        self._settings, self._network, self._guard = settings, network, guard
        self._connectors, self._brokers = connectors, brokers

    async def send(self, message: Message, variables: Variables, caller: Caller) -> Values:
        """Returns once the other side has taken it, with its `id` and what that side said."""
        route = route_of(message.to, message.format)
        _refuse_unused(message, route)
        try:
            return {"id": message.id} | await self._send(route, message, variables, caller)
        except UnicodeEncodeError:
            from flowmill.connectors.restapi.message import bad_text

            raise bad_text() from None

    async def _send(self, route: Route, message: Message, variables: Variables, caller: Caller) -> Values:
        if route == "mail":
            from flowmill.connectors.messages.smtp import send_mail, server_for

            server = server_for(self._settings, variables("smtp"), self._guard)
            return await send_mail(message, server, self._network, caller)
        if message.body is None and message.subject is None:
            raise FlowmillError("empty-message", "the message has no `body`", "give it one")
        if route == "broker":
            from flowmill.connectors import brokers

            published = brokers.Message.of(message.payload(), message.id)
            await self._brokers().publish(message.url, brokers.credentials_for(message.url, variables), [published])
            return {}
        from flowmill.connectors.messages import slack, webhook

        post = {"slack": slack.post_to_hook, "channel": slack.post_to_channel, "webhook": webhook.post_to_webhook}
        return await post[route](message, variables, self._connectors(), caller)


def _refuse_unused(message: Message, route: Route) -> None:
    """An attachment that was left out in silence would be lost work."""
    unused = [] if route == "mail" else [name for name in _FOR_MAIL if getattr(message, name)]
    if message.headers and route != "webhook":
        unused.append("headers")
    if unused:
        key = unused[0].replace("_", "-").replace("sender", "from")
        cause = f"`{key}` is only for {'a webhook' if key == 'headers' else 'mail'}"
        raise FlowmillError("bad-value", cause, "remove it, or change `to`")
