"""The connection to Temporal, and the names that a cluster has there."""

import asyncio
import logging
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager
from datetime import timedelta
from typing import Any
from urllib.parse import urlsplit

from temporalio.api.enums.v1 import TaskQueueType
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest, DescribeTaskQueueRequest
from temporalio.client import Client
from temporalio.common import WorkflowIDConflictPolicy
from temporalio.envconfig import ClientConfig
from temporalio.service import RPCError, RPCStatusCode
from temporalio.worker import Worker

from flowmill.cluster.workflows import LeadWorkflow, RunWorkflow
from flowmill.core.problem import FlowmillError, Unavailable
from flowmill.core.settings import Settings

SERVERS = "(servers)"
"""The queue of the lead."""

PATIENCE = 10.0
LAST_WORDS = 2.0
AT_ONCE = 16
log = logging.getLogger("flowmill")


class Temporal:
    """Queues and ids begin with the store's database, so that several clusters can share a namespace."""

    def __init__(self, settings: Settings) -> None:
        if not (parts := re.fullmatch(r"([\w.-]+:\d+|\[[\w:]+]:\d+)(?:/([\w.-]*))?", settings.temporal)):
            fix = "write host:port, or host:port/namespace, as in localhost:7233"
            raise FlowmillError("bad-setting", "`temporal` is not an address", fix)
        self._address, self._namespace = parts[1], parts[2] or "default"
        self._settings = settings
        self._prefix = urlsplit(settings.store).path.strip("/")
        self._client: Client | None = None
        self._connecting = asyncio.Lock()
        self._calls = asyncio.Semaphore(AT_ONCE)
        self._is_down = False

    async def client(self) -> Client:
        """Raises a clear error until it has been reached once."""
        async with self._connecting:
            self._client = self._client or await self._connect()
            return self._client

    async def wake(self, run_id: str, queue: str) -> bool:
        """Have a worker look at the run. False if Temporal could not be told."""
        return await self._start(RunWorkflow, run_id, queue, run_id, start_signal="wake")

    async def appoint_lead(self) -> bool:
        return await self._start(LeadWorkflow, "lead", SERVERS)

    async def worker(
        self,
        queue: str,
        activity: Any,
        slots: int,
        on_failure: Callable[[BaseException], Awaitable[None]] | None = None,
    ) -> Worker:
        # With no cache, a workflow's next task is not held back for a worker that has died.
        return Worker(
            await self.client(),
            task_queue=f"{self._prefix}/{queue}",
            workflows=[LeadWorkflow if queue == SERVERS else RunWorkflow],
            activities=[activity],
            max_concurrent_activities=slots,
            max_concurrent_activity_task_polls=2,
            max_concurrent_workflow_task_polls=2,
            max_cached_workflows=0,
            on_fatal_error=on_failure,
            # Left alone, a heartbeat is held back for 80% of the timeout, and a short stall then costs a run.
            max_heartbeat_throttle_interval=timedelta(seconds=self._settings.worker_timeout / 3),
            graceful_shutdown_timeout=timedelta(seconds=self._settings.drain_seconds + PATIENCE),
        )

    @asynccontextmanager
    async def working(
        self, activity: Any, slots: Mapping[str, int], drain: Callable[[], Awaitable[None]] | None = None
    ) -> AsyncIterator[None]:
        """Takes work from each queue in `slots`. `drain` is awaited once it takes no more.

        If Temporal turns it away for good, the block is cancelled, or the process would live on and do nothing.
        """
        owner, failure, is_leaving = asyncio.current_task(), "", False

        async def fail(error: BaseException) -> None:
            nonlocal failure
            if owner and not (failure or is_leaving):
                owner.cancel()
            failure = failure or _reason(error.__cause__ or error)

        async def run(worker: Worker) -> None:
            try:
                await worker.run()
            except Exception as error:  # the SDK tells `fail` of all but a failure to start
                await fail(error)

        workers = [await self.worker(queue, activity, most, fail) for queue, most in slots.items()]
        tasks = [asyncio.create_task(run(worker)) for worker in workers]
        try:
            yield
        except asyncio.CancelledError:
            if not (failure and owner) or owner.uncancel():
                raise
        finally:
            is_leaving = True
            tasks += [asyncio.create_task(worker.shutdown()) for worker in workers]
            if drain:
                await drain()
            # A worker that has failed may never finish shutting down.
            for stuck in (await asyncio.wait(tasks, timeout=LAST_WORDS if failure else None))[1]:
                stuck.cancel()
        if failure:  # also if the block took the cancellation for a signal to stop
            cause = f"Temporal at {self._address} gives this process no more work: {failure}"
            raise Unavailable("temporal-unavailable", cause, "check the namespace and the key, then restart")

    async def pollers(self, queue: str) -> list[str]:
        """The processes that have asked for the queue's work in the last few minutes."""
        request = DescribeTaskQueueRequest(
            namespace=self._namespace,
            task_queue=TaskQueue(name=f"{self._prefix}/{queue}"),
            task_queue_type=TaskQueueType.TASK_QUEUE_TYPE_WORKFLOW,
        )
        try:
            service = (await self.client()).workflow_service
            reply = await service.describe_task_queue(request, timeout=timedelta(seconds=PATIENCE))
        except RPCError as error:
            raise self._unreachable(error.message) from None
        return sorted(poller.identity for poller in reply.pollers)

    async def has_servers(self) -> bool:
        return bool(await self.pollers(SERVERS))

    async def _start(self, kind: Any, name: str, queue: str, *args: str, **options: Any) -> bool:
        try:
            async with self._calls, asyncio.timeout(PATIENCE):
                await (await self.client()).start_workflow(
                    kind.run,
                    args=[*args, self._settings.worker_timeout],
                    id=f"{self._prefix}/{name}",
                    task_queue=f"{self._prefix}/{queue}",
                    id_conflict_policy=WorkflowIDConflictPolicy.USE_EXISTING,
                    **options,
                )
        except (RPCError, TimeoutError, Unavailable) as error:
            if not self._is_down:
                log.warning(
                    "Temporal does not answer (%s). Runs are stored, and start once it does", str(error) or "timeout"
                )
            self._is_down = True
        else:
            self._is_down = False
        return not self._is_down

    async def _connect(self) -> Client:
        # TEMPORAL_API_KEY and TEMPORAL_TLS_* count, as for Temporal's own tools.
        try:
            options = ClientConfig.load_client_connect_config(
                disable_file=True, override_env_vars=dict(self._settings.environ)
            )
        except (OSError, RuntimeError) as error:
            cause = f"the TEMPORAL_* variables cannot be used: {error}"
            raise FlowmillError("bad-setting", cause, "correct the variable, or the file that it names") from None
        options["target_host"], options["namespace"] = self._address, self._namespace
        try:
            async with asyncio.timeout(PATIENCE):
                client = await Client.connect(**options)
                await client.workflow_service.describe_namespace(DescribeNamespaceRequest(namespace=self._namespace))
        except RPCError as error:
            if error.status == RPCStatusCode.NOT_FOUND:
                cause = f"Temporal at {self._address} has no namespace {self._namespace!r}"
                fix = f"temporal operator namespace create --namespace {self._namespace}"
                raise FlowmillError("unknown-temporal-namespace", cause, fix) from None
            raise self._unreachable(error.message) from None
        except (RuntimeError, TimeoutError) as error:
            raise self._unreachable(_reason(error)) from None
        return client

    def _unreachable(self, reason: str) -> Unavailable:
        cause = f"Temporal at {self._address} cannot be reached: {reason}"
        return Unavailable("temporal-unavailable", cause, "start it, or correct FLOWMILL_TEMPORAL")


def _reason(error: BaseException) -> str:
    """The SDK's core puts the server's words deep in a dump of its own error."""
    found: list[str] = re.findall(r'message: "([^"]+)"', str(error))
    return found[-1] if found else "it does not answer as Temporal does"
