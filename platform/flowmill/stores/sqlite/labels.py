"""An index of runs' labels, which triggers keep in step with the runs."""

import json
from collections.abc import Mapping

ADD = "INSERT INTO run_labels SELECT key, value, new.number FROM json_each(new.labels);"
DROP = """DELETE FROM run_labels
    WHERE (label, text, number) IN (SELECT key, value, old.number FROM json_each(old.labels));"""
SCHEMA = [
    "CREATE TABLE run_labels (label TEXT, text TEXT, number INTEGER, PRIMARY KEY (label, text, number)) WITHOUT ROWID",
    f"CREATE TRIGGER run_labelled AFTER INSERT ON runs WHEN new.labels NOT NULL BEGIN {ADD} END",
    f"""CREATE TRIGGER run_relabelled AFTER UPDATE OF labels ON runs WHEN new.labels IS NOT old.labels
        BEGIN {DROP} {ADD} END""",
    f"CREATE TRIGGER run_deleted AFTER DELETE ON runs WHEN old.labels NOT NULL BEGIN {DROP} END",
    "INSERT INTO run_labels SELECT key, value, number FROM runs, json_each(labels)",
]


def runs_with(labels: Mapping[str, str]) -> tuple[str, list[str]]:
    """What to select from. One label leads the join, so its runs come in order of `number` with no sorting."""
    if not labels:
        return "runs", []
    source = """(SELECT number FROM run_labels AS one WHERE label = ? AND text = ? AND NOT EXISTS (
        SELECT 1 FROM json_each(?) WHERE NOT EXISTS (
            SELECT 1 FROM run_labels WHERE (label, text, number) = (key, value, one.number))))
        CROSS JOIN runs USING (number)"""
    first, *others = labels.items()
    return source, [*first, json.dumps(dict(others))]
