"""A project with an eval in it. Row n is labelled by its parity, and each instruction says how well to guess that."""

import json

import yaml

from tests.support.provider import Say

SCORE = "$['output'] == $['input']['label']"
MODEL = {"name": "openai", "model": "gpt-4o-mini"}


def label_of(number):
    return "odd" if number % 2 else "even"


def guess(request):
    number = int(request.user.split()[-1])
    if "refuse" in request.system and number < 2:
        return Say("No.", status=400)
    return label_of(number) if "well" in request.system else "even"


def variant(instruction, **keys):
    return {"name": instruction, "prompt": {"instruction": instruction}, "connector": dict(MODEL), **keys}


def write_rows(project, count=20, label=label_of, text="number"):
    rows = (json.dumps({"text": f"{text} {n}", "label": label(n)}) + "\n" for n in range(count))
    (project / "rows.jsonl").write_text("".join(rows))


def an_eval(*variants, **keys):
    variants = [variant(each) if isinstance(each, str) else each for each in variants or ("badly", "well")]
    return {"name": "parity", "from": "rows.jsonl", "columns": ["text"], "variants": variants, "score": SCORE, **keys}


def write_eval(project, *variants, **keys):
    (project / "parity.yml").write_text(yaml.safe_dump({"evals": [an_eval(*variants, **keys)]}, sort_keys=False))
