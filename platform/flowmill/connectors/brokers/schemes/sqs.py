"""Amazon SQS. The URL is `sqs://QUEUE`, and the region, keys and endpoint are its variables, as for a bucket."""

import asyncio
import math
from collections.abc import Iterator, Sequence
from ssl import SSLContext
from typing import Any, ClassVar

import aiohttp
import orjson
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from flowmill.connectors.brokers.address import Server
from flowmill.connectors.brokers.broker import Broker
from flowmill.connectors.brokers.message import ID, Delivery, Message
from flowmill.core.ids import new_id
from flowmill.core.problem import FlowmillError
from flowmill.files.remote import aws_keys
from flowmill.files.remote.aws_account import VARIABLES, Account

BATCH, BATCH_BYTES = 10, 250_000
AT_ONCE = 10
"""Requests for more, once one has come back full."""


class Client(Broker):
    options: ClassVar = {"account": ()}
    variables = VARIABLES
    faults = (aiohttp.ClientError, orjson.JSONDecodeError)

    async def connect(self, server: Server, tls: SSLContext | None) -> None:
        options = self.address.options
        if self.address.name:
            raise FlowmillError("bad-url", f"{self.address} is not a queue's URL", "write sqs://QUEUE")
        account = Account(self.address.root, dict(self.given), self.host)
        self._region, self._endpoint = account.region, account.endpoint("sqs")
        fetch, _, how_to_sign = account.signing()
        if fetch is None:
            raise FlowmillError("bad-credentials", f"there are no keys for {self.address}", how_to_sign)
        self._keys = await aws_keys.Renewing.start(fetch)
        self._is_fifo = server.host.endswith(".fifo")
        self._queue: dict[str, str] = {}
        owner = {"QueueOwnerAWSAccountId": options["account"]} if "account" in options else {}
        self._queue["QueueUrl"] = (await self._call("GetQueueUrl", QueueName=server.host, **owner))["QueueUrl"]

    async def publish(self, messages: Sequence[Message]) -> None:
        for batch in _batches(messages):
            await self._call_for_each("SendMessageBatch", [self._entry(message) for message in batch])

    async def receive(self, most: int, seconds: float) -> list[Delivery]:
        found = await self._receive(most, min(math.ceil(seconds), 20))
        if len(found) == BATCH:
            counts = range(most - BATCH, 0, -BATCH)[:AT_ONCE]
            found += [each for some in await asyncio.gather(*(self._receive(n, 0) for n in counts)) for each in some]
        return found

    async def acknowledge(self, deliveries: Sequence[Delivery]) -> None:
        entries = [{"ReceiptHandle": delivery.receipt} for delivery in deliveries]
        batches = (entries[start : start + BATCH] for start in range(0, len(entries), BATCH))
        await asyncio.gather(*(self._call_for_each("DeleteMessageBatch", batch) for batch in batches))

    async def _receive(self, most: int, seconds: int) -> list[Delivery]:
        wanted = {"MaxNumberOfMessages": min(most, BATCH), "WaitTimeSeconds": seconds, "MessageAttributeNames": ["All"]}
        deliveries = []
        for each in (await self._call("ReceiveMessage", **wanted)).get("Messages", ()):
            headers = {name: held.get("StringValue", "") for name, held in each.get("MessageAttributes", {}).items()}
            message = Message(each["Body"].encode(), headers.get(ID) or each["MessageId"], headers)
            deliveries.append(Delivery(message, self.address.servers[0].host, each["ReceiptHandle"]))
        return deliveries

    def _entry(self, message: Message) -> dict[str, Any]:
        entry: dict[str, Any] = {"MessageBody": message.text()}
        if headers := message.headers_with_id():
            entry["MessageAttributes"] = {k: {"DataType": "String", "StringValue": v} for k, v in headers.items()}
        if self._is_fifo:
            entry |= {"MessageGroupId": message.key or "flowmill", "MessageDeduplicationId": message.id or new_id()}
        if message.delay:
            entry["DelaySeconds"] = message.delay
        return entry

    async def _call_for_each(self, action: str, entries: list[dict[str, Any]]) -> None:
        answer = await self._call(action, Entries=[{"Id": str(n), **entry} for n, entry in enumerate(entries)])
        for failure in answer.get("Failed") or ():
            raise self._fault(failure.get("Code", ""), failure.get("Message", ""), not failure.get("SenderFault"))

    async def _call(self, action: str, **fields: Any) -> Any:
        body = orjson.dumps({**self._queue, **fields})
        headers = {"Content-Type": "application/x-amz-json-1.0", "X-Amz-Target": f"AmazonSQS.{action}"}
        request = AWSRequest("POST", f"{self._endpoint}/", headers, body)
        keys = await asyncio.to_thread(self._keys)
        signer = Credentials(keys["access_key_id"], keys["secret_access_key"], keys["token"])
        SigV4Auth(signer, "sqs", self._region).add_auth(request)
        session = self.network.session()
        async with session.post(request.url, data=body, headers=dict(request.headers), allow_redirects=False) as answer:
            reply = orjson.loads(await answer.read())
        if answer.status == 200:
            return reply
        code = str(reply.get("__type", answer.status)).rpartition("#")[2]
        if answer.status == 403 and "Throttl" not in code:
            raise self.refused(code)
        raise self._fault(code, reply.get("message") or reply.get("Message", ""), answer.status >= 500)

    def _fault(self, code: str, words: str, may_pass: bool) -> Exception:
        if may_pass or "Throttl" in code:
            return ConnectionError(code)
        return self.rejected(f"{words[:200]} ({code[:80]})", "check the queue's name and region, and the message")


def _batches(messages: Sequence[Message]) -> Iterator[list[Message]]:
    batch: list[Message] = []
    for message in messages:
        if len(batch) == BATCH or (batch and sum(len(each.body) for each in (*batch, message)) > BATCH_BYTES):
            yield batch
            batch = []
        batch.append(message)
    yield batch
