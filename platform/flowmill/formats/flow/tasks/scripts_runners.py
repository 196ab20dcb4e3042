"""Where a script runs: its `taskRunner`."""

from dataclasses import field
from typing import ClassVar, Literal

from flowmill.connectors.scripts.docker import Container
from flowmill.formats.flow.base import FlowScope, Spec, Text, Typed, flow_type, spec
from flowmill.formats.flow.tasks.scripts_files import texts

_PULL = {"ALWAYS": "always", "IF_NOT_PRESENT": "missing", "NEVER": "never"}


@spec
class TaskRunner(Typed):
    noun: ClassVar[str] = "task runner"


@flow_type("core.runner.Process")
@spec
class Process(TaskRunner):
    pass


@spec
class Cpu(Spec):
    cpus: Text | None = None


@spec
class Memory(Spec):
    memory: Text | None = None
    memory_swap: Text | None = None
    memory_reservation: Text | None = None


@spec
class DockerOptions(Spec):
    """Also the older property `docker`."""

    image: Text | None = None
    pull_policy: Literal["ALWAYS", "IF_NOT_PRESENT", "NEVER"] = "IF_NOT_PRESENT"
    user: Text | None = None
    network_mode: Text | None = None
    shm_size: Text | None = None
    entry_point: list[Text] = field(default_factory=list)
    extra_hosts: list[Text] = field(default_factory=list)
    volumes: list[Text] = field(default_factory=list)
    cpu: Cpu = field(default_factory=Cpu)
    memory: Memory = field(default_factory=Memory)

    async def container(self, image: str, scope: FlowScope) -> Container:
        given = [
            *(("user", self.user), ("network", self.network_mode), ("shm-size", self.shm_size)),
            *(("cpus", self.cpu.cpus), ("memory", self.memory.memory), ("memory-swap", self.memory.memory_swap)),
            ("memory-reservation", self.memory.memory_reservation),
            *(("add-host", host) for host in self.extra_hosts),
            *(("volume", volume) for volume in self.volumes),
        ]
        options = [f"--{name}={await scope.text(value)}" for name, value in given if value]
        entry_point = tuple(filter(None, await texts(self.entry_point, scope)))
        image = await scope.text(self.image) or image
        return Container(image, (f"--pull={_PULL[self.pull_policy]}", *options), entry_point)


@flow_type("scripts.runner.docker.Docker")
@spec
class Docker(DockerOptions, TaskRunner):
    inert: ClassVar[tuple[str, ...]] = ("fileHandlingStrategy",)
