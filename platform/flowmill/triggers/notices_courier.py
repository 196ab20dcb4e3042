"""Turns notes into messages, and tries until each has been sent."""

import asyncio
import logging
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from flowmill.connectors.messages import Message, route_of
from flowmill.connectors.messages.addresses import is_address
from flowmill.connectors.messages.message import Variables
from flowmill.core.caller import Caller
from flowmill.core.definition import Definition
from flowmill.core.ids import derived_id
from flowmill.core.problem import FlowmillError, Invalid
from flowmill.expressions.authored import each_text, own
from flowmill.formats.flow.services import FlowServices
from flowmill.formats.workflow import secret_names, spec_of
from flowmill.formats.workflow.notices import Notify
from flowmill.formats.workflow.specs import Runnable
from flowmill.stores.shelf import Shelf
from flowmill.triggers.notices import Note
from flowmill.triggers.notices_wording import News, news_of_run, news_of_save

AT_ONCE = 32
SEND_SECONDS = 40.0
CLAIM_SECONDS = 60.0
"""For which other processes leave a note alone. It outlasts a send."""
CLOSING_SECONDS = 10.0
"""For which a process that is closing waits for the next notice to be done."""
FIRST_PAUSE, LONGEST_PAUSE = 2.0, 900.0
GIVE_UP_SECONDS = 3 * 86400

log = logging.getLogger("flowmill")


class Courier:
    """Any number may work on one shelf: each claims a note by putting off its next try."""

    def __init__(self, services: FlowServices, shelf: Shelf) -> None:
        self._services, self._shelf = services, shelf
        self._places = asyncio.Semaphore(AT_ONCE)
        self._tasks: dict[str, asyncio.Task[None]] = {}

    def take(self, key: str) -> None:
        if key not in self._tasks:
            self._tasks[key] = asyncio.create_task(self._carry(key))
            self._tasks[key].add_done_callback(lambda _: self._tasks.pop(key))

    async def finish(self) -> None:
        """Waits for as long as notices keep getting done. The rest stay on the shelf."""
        pending = set(self._tasks.values())
        try:
            while pending:
                done, pending = await asyncio.wait(pending, timeout=CLOSING_SECONDS, return_when="FIRST_COMPLETED")
                if not done:
                    log.warning("Notices not yet sent: %d. The next run or a server tries again", len(pending))
                    break
        finally:
            for task in pending:
                task.cancel()
            await asyncio.gather(*pending, return_exceptions=True)

    async def _carry(self, key: str) -> None:
        try:
            async with self._places:
                if note := await self._claim(key):
                    await self._try(key, note)
        except Exception as error:
            log.error("A notice is held up: %s", error, exc_info=not isinstance(error, FlowmillError))

    async def _claim(self, key: str) -> Note | None:
        now, claimed = time.time(), list[Note | None]()

        def claim(data: bytes | None) -> bytes | None:
            note = Note.decoded(data) if data else None
            is_free = note is not None and note.due <= now
            claimed.append(note._replace(due=now + CLAIM_SECONDS, tries=note.tries + 1) if note and is_free else None)
            return claimed[-1].encoded() if claimed[-1] else data

        await self._services.store.commit(self._shelf.updating(key, claim))
        return claimed[-1]

    async def _try(self, key: str, note: Note) -> None:
        told, is_done = list(note.told), False
        pause = min(FIRST_PAUSE * 2 ** min(note.tries - 1, 20), LONGEST_PAUSE)
        is_last = time.time() - note.time > GIVE_UP_SECONDS

        async def send(message: Message, variables: Variables) -> bool:
            try:
                async with asyncio.timeout(SEND_SECONDS):
                    await self._services.messages.send(message, variables, Caller())
            except (FlowmillError, TimeoutError) as error:
                why = self._services.secrets.redactor.mask(str(error)) or "its target did not answer"
                fate = "is given up" if is_last else "will be tried again"
                log.warning("The %s notice of %s was not sent, and %s: %s", note.event, note.name, fate, why)
                return False
            told.append(message.id)
            await self._shelf.put(key, note._replace(told=told).encoded())
            return True

        try:
            owed = [each for each in await self._messages(key, note) if each[0].id not in told]
            is_done = all(await asyncio.gather(*(send(*each) for each in owed)))
        finally:
            later = note._replace(due=time.time() + pause, told=told).encoded()
            await self._services.store.commit(
                self._shelf.updating(key, lambda _: None if is_done or is_last else later)
            )

    async def _messages(self, key: str, note: Note) -> list[tuple[Message, Variables]]:
        """One for each target, however many rules name it."""
        new = await self._revision(note, note.revision)
        # Those whom a save takes off the list still hear of that save.
        old = (
            await self._revision(note, note.revision - 1) if note.event == "save" and note.state == "changed" else None
        )
        asking = [(found, rule) for found in map(_runnable, (new, old)) if found for rule in _rules(found, note)]
        if not (new and asking):
            return []
        news = news_of_save(new, old) if note.event == "save" else news_of_run(note)
        messages: dict[str, tuple[Message, Variables]] = {}
        for runnable, rule in asking:
            names = secret_names([runnable.settings(), rule.to])
            secrets = await self._services.secrets.values(names, runnable.definition.namespace)
            variables = _variables(runnable, secrets)
            for target in rule.targets() or await self._owners(note, new):
                message = self._message(derived_id(key, target), news, rule, _resolved(target, secrets))
                messages.setdefault(message.id, (message, variables))
        return list(messages.values())

    def _message(self, message_id: str, news: News, rule: Notify, target: str | None) -> Message:
        news = News(*self._services.secrets.redactor.masked(list(news)))
        text = "\n\n".join(filter(None, [own(rule.text), news.text]))
        message = Message(id=message_id, to=own(target), subject=news.subject, body=text, format=rule.format)
        with suppress(FlowmillError):  # sending it says what is wrong, and holds up no other target
            if route_of(target, rule.format) in ("webhook", "broker"):
                return replace(message, subject=None, body=news.facts | {"subject": news.subject, "text": text})
        return message

    async def _owners(self, note: Note, definition: Definition) -> list[str]:
        """The owner, and for a save its author, where their names are addresses."""
        users = [await self._services.teams.owner_of(note.kind, note.name), note.event == "save" and definition.author]
        if not (found := [user for user in users if user and is_address(user)]):
            log.warning("%s has a `notify` with no `to`, and no owner whose name is a mail address", note.name)
        return found

    async def _revision(self, note: Note, revision: int) -> Definition | None:
        definitions = self._services.store.definitions
        version = await definitions.version_of(note.kind, note.name, revision)
        return None if version is None else await definitions.get(note.kind, note.name, version)


def _runnable(definition: Definition | None) -> Runnable | None:
    try:
        found = spec_of(definition) if definition and definition.body.get("notify") else None
    except Invalid:  # an earlier release stored it
        return None
    return found if isinstance(found, Runnable) else None


def _rules(runnable: Runnable, note: Note) -> list[Notify]:
    return [rule for rule in runnable.notify if rule.wants(note.event, note.scope) and note.after in (None, rule.after)]


def _variables(runnable: Runnable, secrets: Mapping[str, str | None]) -> Variables:
    return lambda name: dict(_resolved(runnable.settings().get(name, {}), secrets))


def _resolved(value: Any, secrets: Mapping[str, str | None]) -> Any:
    return each_text(value, lambda text: next((secrets[name] for name in secret_names(text)), text))
