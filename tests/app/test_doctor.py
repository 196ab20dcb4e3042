from flowmill.app.doctor import examine
from tests.support.definitions import compute, install, workflow
from tests.support.flows import flow_text, save


async def test_a_secret_is_missing_only_if_its_definition_would_not_get_it(mill):
    await install(mill, workflow("pay", compute("use", {"key": "$BANK_KEY"}), namespace="finance"))
    await save(mill, flow_text("""tasks: [{id: say, type: core.log.Log, message: "{{ secret('SHOP_KEY') }}"}]"""))
    await mill.secrets.set("finance.BANK_KEY", "hunter2-hunter2")

    checks = {check["name"]: check["detail"] for check in await examine(mill, mill.settings.home)}
    assert checks["secrets"] == "no value for SHOP_KEY (in acme/test)"
