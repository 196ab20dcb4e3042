"""Small templates as folders, zips and git repositories, and a git server on loopback."""

import os
import subprocess
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from io import BytesIO
from threading import Thread
from zipfile import ZIP_DEFLATED, ZipFile

from tests.support.folders import manifest, workflow

SCRIPT = "def go(request):\n    return {'status': True, 'data': {}}\n"


def kit(files, version="1.0", title="Kit", under=""):
    """`files`, with a manifest that lists the YAML among them."""
    listing = manifest(*(name for name in files if name.endswith(".yml")))
    files = files | {"_install.yml": f"setup:\n  title: {title}\n  version: {version}\n{listing}"}
    return {under + name: text for name, text in files.items()}


def calling(name, connector):
    return workflow(name, task=f"type: connector\n              connector: {{name: {connector}, command: go}}")


def zipped(files):
    packed = BytesIO()
    with ZipFile(packed, "w", ZIP_DEFLATED) as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return packed.getvalue()


def git(folder, *arguments):
    environ = {"PATH": os.environ["PATH"], "HOME": str(folder), "GIT_CONFIG_NOSYSTEM": "1"}
    author = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
    subprocess.run(["git", *author, *arguments], cwd=folder, env=environ, check=True, capture_output=True)


def committed(folder):
    """Commits all in `folder` to `main`, and gives its URL."""
    git(folder, "init", "--initial-branch=main")
    git(folder, "add", ".")
    git(folder, "commit", "-m", "Change")
    return folder.as_uri()


@contextmanager
def git_server(folder, authorization=None):
    """Serves the repositories in `folder`. Gives the server, with `url` and the `paths` asked for."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.paths.append(self.path)
            if self.path.startswith("/moved/"):
                self.reply(302, [("Location", self.path.removeprefix("/moved"))])
                return
            if self.headers["Authorization"] != authorization:
                self.reply(401, [("WWW-Authenticate", 'Basic realm="git"')])
                return
            path, _, query = self.path.partition("?")
            environ = {
                "PATH": os.environ["PATH"],
                "GIT_PROJECT_ROOT": str(folder),
                "GIT_HTTP_EXPORT_ALL": "1",
                "REQUEST_METHOD": self.command,
                "PATH_INFO": path,
                "QUERY_STRING": query,
                "CONTENT_TYPE": self.headers["Content-Type"] or "",
            }
            body = self.rfile.read(int(self.headers["Content-Length"] or 0))
            said = subprocess.run(["git", "http-backend"], input=body, env=environ, capture_output=True).stdout
            head, _, body = said.partition(b"\r\n\r\n")
            headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
            self.reply(int(headers.pop("Status", "200")[:3]), headers.items(), body)

        do_POST = do_GET

        def reply(self, status, headers, body=b""):
            self.send_response(status)
            for header in headers:
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url, server.paths = f"http://127.0.0.1:{server.server_port}", []
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
