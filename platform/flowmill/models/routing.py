"""From a task's `connector` block to one model, one address and the credential that belongs there."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from flowmill.core.jsontext import to_json
from flowmill.core.problem import FlowmillError
from flowmill.core.settings import Settings
from flowmill.models.connectors import provider_of
from flowmill.models.provider import Kind, Provider, Target, providers
from flowmill.models.values import ModelChoice

Named = tuple[Provider | None, str]


def resolve(choice: ModelChoice, kind: Kind, settings: Settings, *, overridable: bool = True) -> Target:
    """Makes no call, and works without a key. Resolving the result's name gives the same model again."""
    return next(candidates(choice, kind, settings, overridable=overridable))


def candidates(choice: ModelChoice, kind: Kind, settings: Settings, *, overridable: bool = True) -> Iterator[Target]:
    """What `resolve` gives, and then the models that its routes fall back on."""
    variables = _texts(choice.variables)
    environ = settings.environ
    asked, model = _as_written(choice, kind, variables, environ)
    # The definition's variables were written for the connector's provider, wherever the call ends up.
    keys_for = provider_of(choice.connector) or provider_of(choice.provider) or asked

    override = overridable and (settings.model if kind == "chat" else settings.embedding_model)
    if override and override != "default":
        ends = [_renamed(override, None, environ)]
    elif override or model == "default":
        own_key = asked and asked.key_field in variables and _usual(asked, kind) and "default" not in settings.models
        ends = _routed((asked, _usual(asked, kind)) if asked and own_key else (None, "default"), kind, settings)
    else:
        ends = _routed((asked, model), kind, settings)
    if not ends:
        cause = f"the routes for {model!r} go round in a circle"
        raise FlowmillError("route-loop", cause, "end them at a model, under `models:` in flowmill.yml")
    for end in dict.fromkeys(ends):
        provider, model = _checked(end, kind)
        is_theirs = (
            keys_for and keys_for.shares_keys_with(provider) and not (override and _is_set_up(provider, environ))
        )
        yield _target(provider, model, choice.location, variables if is_theirs else {}, environ)


def _checked(named: Named, kind: Kind) -> tuple[Provider, str]:
    provider, model = named
    if provider is None:
        fix = f"write it as provider/model, such as openai/{model}, or route it under `models:` in flowmill.yml"
        raise FlowmillError("unknown-provider", f"no provider is known for the model {model!r}", fix)
    if not model:
        raise FlowmillError("no-model", f"no {kind} model is named for {provider.name}", "add `model` to the connector")
    # Some SDKs would take a URL, or a way out of the path, in place of a name.
    if re.search(r"://|\.\.|[?#\s\\]", model):
        raise FlowmillError("bad-model-name", f"{model!r} is not a model's name", "write it as provider/model")
    return provider, model


def operators_target(provider: str, model: str, settings: Settings) -> Target:
    """That very model, whatever the routes say, with the operator's credential."""
    return _target(providers()[provider], model, "", {}, settings.environ)


def _as_written(choice: ModelChoice, kind: Kind, variables: Mapping[str, str], environ: Mapping[str, str]) -> Named:
    model = choice.model.strip()
    provider = _provider(choice.provider) if choice.provider else provider_of(choice.connector)
    own_server = "base_url" in variables
    prefix, slash, rest = model.partition("/")
    named = providers().get(prefix) if slash else None

    # Hosts of other makers' models have slashes in their names: `openai/gpt-oss-120b` at Groq stays at Groq.
    if named and (not provider or named.shares_keys_with(provider) or (provider.makes and not own_server)):
        return named, rest
    if not provider:
        if own_server:
            provider = providers()["openai"]
        elif slash:
            return _provider(prefix), rest
        elif not model or model == "default":
            return None, "default"
        elif not (provider := _maker(model, environ)):
            return None, model
    provider = _side_of_google(provider, choice, variables, environ)
    return provider, model or _usual(provider, kind)


def _side_of_google(
    provider: Provider, choice: ModelChoice, variables: Mapping[str, str], environ: Mapping[str, str]
) -> Provider:
    """Gemini models answer at two places. The credential at hand tells which one is meant."""
    gemini, vertex = providers()["gemini"], providers()["vertex"]
    if provider is vertex:
        return gemini if "api_key" in variables and "credential" not in choice.variables else vertex
    if provider is not gemini or choice.provider or "api_key" in variables:
        return provider
    if "credential" in variables or (_is_set_up(vertex, environ) and not _is_set_up(gemini, environ)):
        return vertex
    return gemini


def _routed(named: Named, kind: Kind, settings: Settings, seen: tuple[Named, ...] = ()) -> list[Named]:
    """Follow routes to their ends, in order. A route for `provider/model` wins over one for the bare name."""
    provider, model = named
    names = [f"{name}/{model}" for name in (provider.name, *provider.aliases)] if provider else []
    if route := next(filter(None, map(settings.models.get, [*names, model])), None):
        listed = [route] if isinstance(route, str) else route
        steps = [_renamed(name.strip(), provider, settings.environ) for name in listed]
    else:
        steps = [_default(kind, settings.environ) if model == "default" else named]
    ends = []
    for step in steps:
        if step not in seen:
            ends += [named] if step == named else _routed(step, kind, settings, (*seen, named))
    return ends


def _renamed(name: str, before: Provider | None, environ: Mapping[str, str]) -> Named:
    """A name that the operator gave. A bare one stays with its provider, unless it is plainly another's."""
    prefix, slash, rest = name.partition("/")
    if slash:
        return _provider(prefix), rest
    if before and (name.startswith(before.makes) or not _maker(name, {})):
        return before, name
    maker = _maker(name, environ)
    return maker and _side_of_google(maker, ModelChoice(), {}, environ), name


def _default(kind: Kind, environ: Mapping[str, str]) -> Named:
    for provider in providers().values():
        if (model := _usual(provider, kind)) and _first(provider.key_variables, environ):
            return provider, model
    return providers()["local"], _usual(providers()["local"], kind)


def _usual(provider: Provider, kind: Kind) -> str:
    return provider.chat_model if kind == "chat" else provider.embedding_model


def _maker(model: str, environ: Mapping[str, str]) -> Provider | None:
    """Whose model a bare name is. One that nobody makes may be on the operator's own server."""
    openai = providers()["openai"]
    fallback = openai if _first(openai.url_variables, environ) else None
    return next((provider for provider in providers().values() if model.startswith(provider.makes)), fallback)


def _provider(name: str) -> Provider:
    from flowmill.models.providers.litellm import other_provider

    return provider_of(name) or other_provider(name)


def _is_set_up(provider: Provider, environ: Mapping[str, str]) -> bool:
    return bool(_first(provider.key_variables + provider.url_variables, environ))


def _target(
    provider: Provider, model: str, location: str, variables: Mapping[str, str], environ: Mapping[str, str]
) -> Target:
    own_url = variables.get("base_url", "")
    own_key = variables.get(provider.key_field) or variables.get("authorization", "").removeprefix("Bearer ")
    operators_key = "" if own_url or own_key else _first(provider.key_variables, environ)
    project = variables.get("project_id") or ("" if own_url or own_key else _first(provider.project_variables, environ))
    location = location or variables.get("location", "")
    # Both become part of an address, where a stray character could send the credential to another host.
    if not re.fullmatch(r"[a-z0-9-]*", location):
        raise FlowmillError("bad-location", f"{location!r} is not a location", "write one such as global or us-east5")
    if not re.fullmatch(r"[\w.:-]*", project):
        raise FlowmillError("bad-project", "`project_id` is not a project's id", "use the id, not the display name")
    return Target(
        provider,
        model,
        url=(own_url or _first(provider.url_variables, environ) or provider.url).rstrip("/"),
        key=own_key or operators_key,
        project=project,
        location=location,
        operators_key=bool(operators_key),
        definitions_url=bool(own_url),
    )


def _texts(variables: Mapping[str, Any]) -> dict[str, str]:
    """The variables that have a value. A service account may have been written as a mapping."""
    return {
        name: to_json(value).decode() if isinstance(value, dict) else str(value).strip()
        for name, value in variables.items()
        if value
    }


def _first(names: Iterable[str], values: Mapping[str, str]) -> str:
    return next((values[name].strip() for name in names if values.get(name)), "")
