"""The users, for an admin."""

from functools import partial

from nicegui import ui

from flowmill.access.rights import Role
from flowmill.app.operations.users import UserView
from flowmill.console import asking, kit
from flowmill.console.admin.tokens import ask_token
from flowmill.console.live import Redraw
from flowmill.console.visit import Visit
from flowmill.core.problem import Conflict

ROLES: dict[Role, str] = {
    "viewer": "viewer: looks",
    "runner": "runner: also starts and steers runs",
    "editor": "editor: also changes things",
    "admin": "admin: also manages users, and reaches everything",
}


def users_card(visit: Visit, users: list[UserView], redraw: Redraw) -> None:
    names = [user["name"] for user in users]

    def ask(user: UserView | None) -> None:
        async def save() -> None:
            name = user["name"] if user else named.value.strip()
            if not user and name in names:
                raise Conflict("user-exists", f"there is a user {name!r} already", "edit them in the list")
            await (await visit.ops()).users.save(
                name,
                role.value,
                run_code=bool(run_code.value),
                project=project.value.strip(),
                viewable=asking.names_in(viewable.value),
            )
            await redraw()

        with asking.form(f"Edit {user['name']}" if user else "Add a user", "Save", save):
            if not user:
                named = asking.field("Name", hint="Such as an email address.", required=True).props("autofocus")
            role = ui.select(ROLES, label="Role", value=user["role"] if user else "viewer")
            project = asking.field("Project", user["project"] if user else "", hint="Their runs are billed to it.")
            viewable = asking.field("Other projects that they view", ", ".join(user["viewable"] if user else ()))
            # An admin has the right by their role, and is not to keep it unnoticed in a lower one.
            has_right = bool(user and user["run_code"] and user["role"] != "admin")
            run_code = ui.checkbox("May install code that runs on the server (run-code)", value=has_right)

    async def remove(name: str) -> None:
        consequence = "Their tokens stop working at once, and so do the schedules of what they own."
        if await kit.confirm(f"Remove {name}?", consequence, "Remove"):
            await (await visit.ops()).users.remove(name)
            await redraw()

    def row(user: UserView) -> list[kit.Cell]:
        name = user["name"]

        def actions() -> None:
            kit.icon_button("key", f"Make a token for {name}", lambda: ask_token(visit, names, redraw, name))
            kit.icon_button("edit", f"Edit {name}", lambda: ask(user))
            kit.icon_button("delete", f"Remove {name}", partial(remove, name))

        rights = [user["role"], "yes" if user["run_code"] else "no", user["project"], ", ".join(user["viewable"])]
        return [name, *rights, partial(kit.when, user["created"]), actions]

    with kit.card("Users", flush=True) as header:
        with header:
            kit.button("Add a user", lambda: ask(None), icon="person_add")
        if users:
            kit.table(["Name", "Role", "Runs code", "Project", "Also views", "Added", ">"], map(row, users))
        else:
            kit.empty("No users yet", "Add one for each person or program, then make them a token.", "group")
