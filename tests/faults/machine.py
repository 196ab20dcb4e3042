"""One server with its home, and what can befall it: a kill, a full disk, a locked store, a clock that jumps."""

import errno
import json
import os
import re
import resource
import shutil
import sqlite3
import struct
import subprocess
import sys
import threading
import time
from contextlib import closing, contextmanager
from pathlib import Path

from tests.support.witness import ANSWER

PATIENCE = 90
LARGEST_SMALL_DISK = 2**30


def until(what, condition, pause=0.02):
    deadline = time.monotonic() + PATIENCE
    while not (found := condition()):
        assert time.monotonic() < deadline, f"it never came about that {what}"
        time.sleep(pause)
    return found


class Machine:
    def __init__(self, project, home, environ, *, has_own_disk):
        self.home, self.log, self.lives, self.shift = home, [], 0, 0
        self.url = None
        """While it is serving."""
        self._has_own_disk, self._pid = has_own_disk, None
        self._ended = threading.Event()
        self._log_file = project.parent / "server.log"
        self._clock = project.parent / "clock"
        self._clock.write_bytes(bytes(8))
        command = [sys.executable, "-P", str(Path(__file__).with_name("launcher.py")), str(self._clock)]
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        environ = os.environ | environ | {"FLOWMILL_HOME": str(home)}
        self._launcher = subprocess.Popen(command, cwd=project, env=environ, text=True, bufsize=1, **pipes)
        self._reader = threading.Thread(target=self._read_log, daemon=True)
        self._reader.start()

    def close(self):
        self._launcher.stdin.close()  # which kills the server
        self._launcher.wait()
        self._reader.join()

    def start(self, environ):
        """Does not wait for it to serve."""
        self.lives += 1
        self._ended.clear()
        self._pid = int(self._ask(json.dumps(environ)))

    def kill(self):
        """Gives its exit status, which is -9 unless it had ended by itself."""
        status = int(self._ask(""))
        self._ended.wait()
        return status

    @property
    def is_alive(self):
        return Path(f"/proc/{self._pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"

    def now(self):
        return time.time() + self.shift

    def move_clock(self, seconds):
        self.shift += seconds
        with self._clock.open("r+b") as file:
            file.write(struct.pack("q", self.shift))

    @contextmanager
    def store_locked(self):
        with closing(sqlite3.connect(self.home / "flowmill.db", timeout=PATIENCE, isolation_level=None)) as db:
            db.execute("BEGIN IMMEDIATE")
            yield

    def disk_full(self, room):
        """`room` bytes are left, so that a write may be torn."""
        return self._disk_filled(room) if self._has_own_disk else self._files_limited(room)

    def query(self, sql):
        """Read-only, so that recovering the write-ahead log after a kill is left to the server."""
        with closing(sqlite3.connect(f"file:{self.home}/flowmill.db?mode=ro", timeout=PATIENCE, uri=True)) as db:
            return db.execute(sql).fetchall()

    def stored_answers(self):
        """The numbers of the calls whose answers are committed."""
        values = self.query(
            "SELECT body FROM records UNION ALL SELECT result FROM batch_rows "
            "UNION ALL SELECT journal FROM batch_rows WHERE journal NOT NULL"
        )
        return {int(number) for (value,) in values for number in ANSWER.findall(value)}

    @contextmanager
    def _files_limited(self, room):
        """Needs no rights, but the error is EFBIG where a full disk's is ENOSPC."""
        limit = resource.prlimit(self._pid, resource.RLIMIT_FSIZE)
        resource.prlimit(self._pid, resource.RLIMIT_FSIZE, (room, limit[1]))
        try:
            yield
        finally:
            resource.prlimit(self._pid, resource.RLIMIT_FSIZE, limit)

    @contextmanager
    def _disk_filled(self, room):
        assert shutil.disk_usage(self.home).total <= LARGEST_SMALL_DISK, "this disk is not one to fill"
        ballast = self.home.parent / "ballast"
        with closing(sqlite3.connect(self.home / "flowmill.db", timeout=1)) as db:
            db.execute("PRAGMA wal_checkpoint(TRUNCATE)")  # or commits would fit in the log's old space
        try:
            with ballast.open("wb", buffering=0) as file:
                try:
                    while True:
                        file.write(bytes(2**20))
                except OSError as error:
                    assert error.errno == errno.ENOSPC
                file.truncate(max(file.tell() - room, 0))
            yield
        finally:
            ballast.unlink()

    def _ask(self, line):
        print(line, file=self._launcher.stdin)
        answer = self._launcher.stdout.readline()
        assert answer, "".join(self.log[-50:])
        return answer

    def _read_log(self):
        for line in self._launcher.stderr:
            self.log.append(line)
            with self._log_file.open("a") as file:
                file.write(line)
            if ready := re.search(r"Serving on (\S+),", line):
                self.url = ready[1]
            elif "-- ended" in line:
                self.url = None
                self._ended.set()
