import pytest

from flowmill import Flowmill, FlowmillError
from flowmill.app.operations import Operations


async def test_the_first_token_is_given_once_and_stored_only_as_a_hash(mill):
    secret = await mill.users.first_token()

    assert (await mill.users.authenticate(secret)).role == "admin"
    assert await mill.users.first_token() is None
    assert not any(secret.encode() in file.read_bytes() for file in mill.settings.home.glob("flowmill.db*"))


async def test_a_change_of_role_or_a_revocation_counts_at_once_in_another_process(mill):
    await mill.users.save("ops", "editor")
    token, secret = await mill.users.issue("ops", role="admin")
    async with Flowmill(home=mill.settings.home, environ={}) as other:
        assert (await other.users.authenticate(secret)).role == "editor"
        await mill.users.save("ops", "viewer")
        assert (await other.users.authenticate(secret)).role == "viewer"
        await mill.users.revoke(token.id)
        with pytest.raises(FlowmillError, match="unknown, revoked or expired"):
            await other.users.authenticate(secret)


async def test_tokens_end_with_their_time_or_their_user(mill):
    await mill.users.save("ops", "runner")
    expired, orphaned = await mill.users.issue("ops", days=1e-12), await mill.users.issue("ops")
    with pytest.raises(FlowmillError, match="bad-token"):
        await mill.users.authenticate(expired[1])

    await mill.users.remove("ops")
    await mill.users.save("ops", "admin")

    with pytest.raises(FlowmillError, match="bad-token"):
        await mill.users.authenticate(orphaned[1])


async def test_the_last_admin_stays(mill):
    await mill.users.first_token()

    for change in (mill.users.remove("admin"), mill.users.save("admin", "viewer")):
        with pytest.raises(FlowmillError, match="only admin"):
            await change


async def test_the_first_token_raises_nobodys_role(mill):
    await mill.users.save("admin", "viewer")
    await mill.users.issue("admin")

    actor = await mill.users.authenticate(await mill.users.first_token())

    assert (actor.role, (await mill.users.get("admin")).role) == ("admin", "viewer")


async def test_a_limited_token_is_not_the_first(mill):
    await mill.users.save("admin", "admin")
    for limit in ({"workflows": ["ask"]}, {"bucket": "media"}, {"role": "viewer"}, {"days": -1}):
        await mill.users.issue("admin", **limit)

    assert (await mill.users.authenticate(await mill.users.first_token())).has("admin")


async def test_a_token_goes_with_the_one_that_made_it(mill):
    await mill.users.save("ops", "runner")
    leaked, secret = await mill.users.issue("ops")
    await Operations(mill, await mill.users.authenticate(secret)).users.issue("ops")

    await mill.users.revoke(leaked.id)

    assert await mill.users.tokens() == []
