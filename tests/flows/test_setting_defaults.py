"""The setting `plugin-defaults`."""

import pytest

from flowmill import Flowmill
from flowmill.app.operations import Operations
from flowmill.core.problem import Invalid
from flowmill.triggers.sources import Sources
from tests.support.flows import execution, flow_text, states

FLOW = flow_text("tasks: [{id: say, type: core.log.Log}]")
DEFAULTS = [{"type": "io.kestra.plugin.core.log", "values": {"message": "from the settings"}}]


async def test_it_may_supply_a_required_property(tmp_path):
    (file := tmp_path / "flow.yml").write_text(FLOW)
    async with Flowmill(tmp_path / "home", environ={}, plugin_defaults=DEFAULTS) as mill:
        assert await mill.validate(file) == []
        await mill.install(file)
        run = await mill.run("acme/test")

        assert [line.message for line in await mill.runs.logs(run.id)] == ["from the settings"]
        assert states(await execution(mill, run.id)) == [("say", "SUCCESS")]


async def test_a_required_property_that_it_does_not_supply_is_refused_at_every_door(tmp_path):
    (project := tmp_path / "project").mkdir()
    (file := project / "flow.yml").write_text(FLOW)
    async with Flowmill(tmp_path / "home", project, environ={}) as mill:
        assert [problem.code for problem in await mill.validate(file)] == ["missing-key"]
        for door in (mill.install(file), Operations(mill).definitions.save(FLOW), mill.run("acme/test")):
            with pytest.raises(Invalid, match="the task 'say' has no `message`"):
                await door


async def test_the_nearest_namespace_beats_it_and_it_reaches_triggers(tmp_path):
    near = [DEFAULTS[0] | {"namespace": name, "values": {"message": f"from {name}"}} for name in ("acme", "other")]
    off = {"type": "ai.mymagic.plugin.core.trigger.Schedule", "values": {"recoverMissedSchedules": "NONE"}}
    trigger = "\ntriggers: [{id: t, type: io.kestra.plugin.core.trigger.Schedule, cron: '@daily'}]"
    (file := tmp_path / "flow.yml").write_text(FLOW + trigger)
    async with Flowmill(tmp_path / "home", environ={}, plugin_defaults=[*near, *DEFAULTS, off]) as mill:
        await mill.install(file)
        run = await mill.run("acme/test")

        assert [line.message for line in await mill.runs.logs(run.id)] == ["from acme"]
        assert [each.missed for each in await Sources(mill.store.definitions, mill.settings).schedules()] == ["none"]
