"""What a crash leaves in the home does not stay there."""

import fcntl

import pytest

from flowmill import Flowmill
from flowmill.core.run import run_folder
from flowmill.files import local
from flowmill.stores.owners import Owners
from tests.support.definitions import compute, install, workflow


async def test_a_prune_that_was_cut_short_is_finished_by_the_next(tmp_path, monkeypatch):
    def crash(_):
        raise OSError

    async with Flowmill(tmp_path / "home", environ={}) as mill:
        await install(mill, workflow("w", compute("one", {})))
        old, new = [run_folder(mill.settings.home, (await mill.run("w")).id) for _ in range(2)]
        for folder in (old, new):
            (folder / "cache/module").mkdir(parents=True)
        (old / "cache").chmod(0o500)
        with monkeypatch.context() as patch, pytest.raises(OSError):
            patch.setattr(local, "remove_folders", crash)
            await mill.runs.prune(0, 1)
        assert (len(await mill.runs.find()), old.exists()) == (1, True)

    async with Flowmill(tmp_path / "home", environ={}) as mill:
        assert await mill.runs.prune(0, 1) == 0
    assert (old.exists(), new.exists()) == (False, True)


def test_the_files_of_dead_processes_go_and_those_of_live_ones_stay(tmp_path):
    live, new = Owners(tmp_path), Owners(tmp_path)
    live.enlist()
    (tmp_path / "dead").touch()
    new.enlist()
    assert {file.name for file in tmp_path.iterdir()} == {live.me, new.me}
    live.leave()
    new.leave()


def test_a_process_that_is_taken_for_dead_as_it_starts_is_seen_alive(tmp_path, monkeypatch):
    new, other, lock = Owners(tmp_path), Owners(tmp_path), fcntl.flock

    def late(file, how):
        monkeypatch.setattr(fcntl, "flock", lock)
        assert not other.is_live_other(new.me)
        lock(file, how)

    monkeypatch.setattr(fcntl, "flock", late)
    assert other.is_live_other(new.enlist())
    new.leave()
