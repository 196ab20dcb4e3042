"""Seeded data, with accents, quotes, commas and line breaks in it."""

import csv
from itertools import accumulate
from pathlib import Path
from random import Random
from typing import Any

import orjson
import pyarrow as pa
import pyarrow.parquet as pq

SYLLABLES = ("ka", "lo", "mir", "té", "shu", "van", "pe", "ost", "ri", "nå", "dul", "be", "qui", "zo", "fen", "ar")
WORDS = [a + b + c for a in SYLLABLES for b in SYLLABLES for c in ("", *SYLLABLES)]
ZIPF = list(accumulate(1 / rank for rank in range(1, len(WORDS) + 1)))
CITIES = ("Oslo", "São Paulo", "Zürich", "Lagos", "東京", "Portland, OR", "Pune")
STATES = ("new", "paid", "sent", "returned")


def words(draw: Random, count: int) -> str:
    return " ".join(draw.choices(WORDS, cum_weights=ZIPF, k=count))


def texts(count: int, length: int = 20) -> list[str]:
    """No two are alike."""
    draw = Random(count)
    return [f"{words(draw, draw.randint(length // 2, length * 3 // 2))} no{number}" for number in range(count)]


def orders(count: int) -> list[dict[str, Any]]:
    draw = Random(count)
    return [
        {
            "id": number,
            "state": draw.choice(STATES),
            "total": draw.randrange(10**7) / 100,
            "customer": {"name": words(draw, 2), "address": {"city": draw.choice(CITIES), "zip": draw.randrange(9999)}},
            "lines": [{"sku": words(draw, 1), "count": draw.randint(1, 9)} for _ in range(draw.randint(1, 4))],
            "note": words(draw, 8),
        }
        for number in range(count)
    ]


def rows(count: int, columns: int = 8) -> list[dict[str, str]]:
    """Flat, and all text, as a CSV's are."""
    draw = Random(count)
    cells = [
        [str(draw.randrange(10**6)) for _ in range(999)],
        [words(draw, 3) for _ in range(997)] + ['a "quoted" word', "two\nlines"],
        [f"{draw.random() * 1000:.2f}" for _ in range(999)],
        CITIES,
    ]
    table = {"id": [str(number) for number in range(count)]}
    table |= {f"c{place}": draw.choices(cells[place % 4], k=count) for place in range(1, columns)}
    return [dict(zip(table, row, strict=True)) for row in zip(*table.values(), strict=True)]


def write_csv(path: Path, table: list[dict[str, Any]]) -> Path:
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(table[0])
        writer.writerows(row.values() for row in table)
    return path


def read_csv(path: Path) -> list[dict[str, str]]:
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def write_lines(path: Path, table: list[Any]) -> Path:
    path.write_bytes(b"".join(orjson.dumps(row, option=orjson.OPT_APPEND_NEWLINE) for row in table))
    return path


def read_lines(path: Path) -> list[Any]:
    return [*map(orjson.loads, path.read_bytes().splitlines())]


def write_parquet(path: Path, table: list[Any]) -> Path:
    pq.write_table(pa.Table.from_pylist(table), path)
    return path


def read_parquet(path: Path) -> list[Any]:
    return list(pq.read_table(path).to_pylist())
