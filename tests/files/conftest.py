import pytest
from aiohttp import web

from flowmill.access.network import Network
from flowmill.core.caller import Caller
from flowmill.core.run import run_folder
from flowmill.core.settings import Settings
from flowmill.files import Access, Files


class InRun(Caller):
    def __init__(self, folder):
        super().__init__()
        self._folder = folder

    def folder(self):
        self._folder.mkdir(parents=True, exist_ok=True)
        return self._folder


class User:
    """`Files`, as one run of a definition sees it."""

    def __init__(self, root, environ=None, variables=None, granted=(), store=None, **settings):
        self.project = root / "project"
        self.project.mkdir(exist_ok=True)
        self.settings = Settings(self.project / "state", self.project, environ or {}, **settings)
        self.network, self.masked = Network(self.settings), set()
        self.files = Files(self.settings, self.network, self.masked.add, store)
        caller = InRun(run_folder(self.settings.home, "run-1"))
        self.access = Access(lambda _: variables or {}, caller, tuple(map(str, granted)))

    async def list(self, pattern):
        return await self.files.list(str(pattern), self.access)

    async def read(self, pattern):
        [source] = await self.list(pattern)
        return await self.files.read(source, self.access)

    async def write(self, url, content, **options):
        fill = content if callable(content) else lambda stream: stream.write(content)
        await self.files.write(str(url), self.access, fill, **options)

    async def check_writable(self, url):
        return await self.files.check_writable(str(url), self.access)


@pytest.fixture
async def user_with(tmp_path):
    users = []

    def make(**options):
        users.append(User(tmp_path.resolve(), **options))
        return users[-1]

    yield make
    for user in users:
        await user.files.close()
        await user.network.close()


@pytest.fixture
async def serve():
    """Starts a stand-in on loopback. Gives its URL, and the list of requests that it gets."""
    runners = []

    async def start(answer, tls=None):
        seen = []

        async def handle(request):
            await request.read()
            seen.append(request)
            return await answer(request)

        app = web.Application(client_max_size=2**25)
        app.router.add_route("*", "/{path:.*}", handle)
        runners.append(web.AppRunner(app))
        await runners[-1].setup()
        await web.TCPSite(runners[-1], "127.0.0.1", 0, ssl_context=tls).start()
        return f"{'https://localhost' if tls else 'http://127.0.0.1'}:{runners[-1].addresses[0][1]}", seen

    yield start
    for runner in runners:
        await runner.cleanup()


@pytest.fixture
def s3():
    from tests.support.s3 import Bucket

    return Bucket()
