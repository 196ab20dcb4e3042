"""Functions that render, make ids, or encrypt."""

import os
import random
from base64 import b64decode, b64encode
from collections.abc import Mapping
from typing import Any
from uuid import uuid4

from flowmill.expressions.pebble.library import function
from flowmill.expressions.pebble.scope import Scope
from flowmill.expressions.pebble.template import compile_template, has_tags
from flowmill.expressions.pebble.values import LISTS, json_text, refuse
from flowmill.expressions.python.limits import too_much

MAX_PASSES = 100

_NONCE = 12


@function("render")
def render(scope: Scope, to_render: Any, recursive: bool = True) -> Any:
    scope.step(1)
    if isinstance(to_render, Mapping):
        return {render(scope, key, recursive): render(scope, item, recursive) for key, item in to_render.items()}
    if isinstance(to_render, LISTS):
        return [render(scope, item, recursive) for item in to_render]
    if not isinstance(to_render, str):
        return to_render
    passes = 0
    while has_tags(to_render):
        if (passes := passes + 1) > MAX_PASSES:
            too_much(f"render() still finds tags after {MAX_PASSES} passes")
        scope.step(len(to_render))
        before, to_render = to_render, scope.enter(compile_template(to_render).body, scope.sealed())
        if not recursive or to_render == before:
            break
    return to_render


@function("renderOnce")
def render_once(scope: Scope, to_render: Any) -> Any:
    return render(scope, to_render, recursive=False)


@function("printContext")
def print_context(scope: Scope) -> str:
    return json_text(scope.bounded(dict(scope.names)))


@function("uuid")
def uuid(scope: Scope) -> Any:
    return scope.once(lambda: str(uuid4()))


@function("randomInt")
def random_int(scope: Scope, lower: int, upper: int) -> Any:
    return scope.once(lambda: lower if lower == upper else random.randrange(int(lower), int(upper)))


def _cipher(key: str) -> Any:
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM

    try:
        return AESGCM(b64decode(key))
    except ValueError:
        refuse("the key is not 16, 24 or 32 bytes in base64", "make one with: openssl rand -base64 32")


@function("encrypt")
def encrypt(scope: Scope, key: str, plaintext: Any) -> Any:
    if not (text := scope.text(plaintext)):
        return plaintext
    nonce = scope.once(lambda: os.urandom(_NONCE))
    return b64encode(nonce + _cipher(key).encrypt(nonce, text.encode(), None)).decode()


@function("decrypt")
def decrypt(key: str, encrypted: str) -> Any:
    from cryptography.exceptions import InvalidTag

    if not encrypted:
        return encrypted
    data = b64decode(encrypted)
    try:
        return _cipher(key).decrypt(data[:_NONCE], data[_NONCE:], None).decode()
    except InvalidTag:
        refuse("the text cannot be decrypted with this key", "use the key that encrypted it")
