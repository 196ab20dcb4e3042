"""An SMTP server that writes each mail to a file in its working folder. It prints its port."""

import asyncio
from itertools import count
from pathlib import Path

from aiosmtpd.smtp import SMTP, Envelope

numbers = count()


class Keeper:
    async def handle_DATA(self, server: SMTP, session: object, envelope: Envelope) -> str:
        Path(f"{next(numbers)}.eml").write_bytes(envelope.original_content or b"")
        return "250 OK"


async def serve() -> None:
    server = await asyncio.get_running_loop().create_server(lambda: SMTP(Keeper(), hostname="bench"), "127.0.0.1", 0)
    print(server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(serve())
