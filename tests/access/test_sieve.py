"""With many secrets, each is still found wherever it lies."""

import base64
import random
import secrets
from urllib.parse import quote

from flowmill.access.sieve import Sieve


def test_a_text_is_never_ruled_out_and_nearly_all_others_are():
    pick, sieve = random.Random(3), Sieve()
    texts = [pick.randbytes(pick.randint(7, 20)) for _ in range(500)]
    for text in [*texts, b"short"]:
        sieve.add(text, [text])

    for lead, text in enumerate(texts):
        assert set(sieve.sift(b"." * lead + text + b"." * (lead // 4 % 4))) == {text, b"short"}


async def test_each_of_many_secrets_is_sealed_and_masked_in_all_its_spellings(mill):
    redactor = mill.secrets.redactor
    known = [*(f"sk-{secrets.token_urlsafe(9 + n)} x" for n in range(40)), "a-b-c/d", "pin1"]
    for secret in [*known, known[0] + " and more"]:
        redactor.guard(secret)

    for lead, secret in enumerate(known):
        for spelt in (secret, quote(secret, safe="")):
            assert redactor.mask(f"{'.' * lead}{spelt}") == f"{'.' * lead}***"
        coded = base64.b64encode(b"." * lead + secret.encode())
        assert secret == "pin1" or redactor.seal(coded) != coded
    assert redactor.mask(known[0] + " and more") == "***"
    assert redactor.seal(b"nothing secret") == b"nothing secret"
