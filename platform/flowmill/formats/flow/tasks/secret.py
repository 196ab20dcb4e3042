"""Secrets in templates."""

from typing import Any

from flowmill.formats.flow.base import Context, template_function


@template_function("secret")
async def secret(context: Context, key: Any) -> str:
    return await context.services.namespaces.secret(context.namespace, str(key))
