"""Users, tokens and namespaces. Anyone but an admin sees only their own."""

from flowmill.console import kit
from flowmill.console.admin.namespaces import namespaces_card
from flowmill.console.admin.people import users_card
from flowmill.console.admin.tokens import tokens_card
from flowmill.console.frame import Entry, page
from flowmill.console.visit import Visit


@page("/users", "Users", Entry(301, "group"))
async def users(visit: Visit) -> None:
    async def show() -> None:
        ops = await visit.ops()
        is_admin = ops.actor.has("admin")
        people = await ops.users.list() if is_admin else []
        tokens, namespaces = await ops.users.tokens(), await ops.teams.namespaces()
        names = [each["name"] for each in people]
        place.clear()
        with place:
            if is_admin:
                users_card(visit, people, show)
            tokens_card(visit, tokens, names, show)
            namespaces_card(visit, namespaces, names, show)

    kit.heading("Users", f"You are {visit.actor.origin.user}, with the role {visit.actor.role}.")
    place = kit.stack()
    await show()
