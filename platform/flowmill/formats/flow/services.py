"""What a flow's tasks may use."""

from typing import TYPE_CHECKING, Any, Protocol

from flowmill.tasks.base import Services

if TYPE_CHECKING:
    from flowmill.formats.flow.kv import KeyValues
    from flowmill.formats.flow.namespaces import Namespaces


class FlowServices(Services, Protocol):
    @property
    def kv(self) -> "KeyValues": ...

    @property
    def namespaces(self) -> "Namespaces": ...

    @property
    def ledger(self) -> Any:
        """Where triggers are switched on and off."""
