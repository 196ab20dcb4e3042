"""Connections that are kept for the next query."""


class Pool:
    async def close(self) -> None:
        pass
