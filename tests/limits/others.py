"""The manual's limits that this folder does not try. A limit stated on several pages counts once."""

ELSEWHERE = {
    # 9 of expressions, 8 of templates, and the size and depth of a YAML file
    "fuzz/test_limits.py::test_a_limit_is_where_the_manual_says": 19,
    "batch/test_only_new.py::test_a_failed_row_stays_new_for_three_runs_and_is_then_given_up": 1,
    "brokers/test_listening.py::test_no_more_is_taken_than_the_engine_has_room_for": 1,
    # These put a small value in place of the stated one.
    "client/test_trouble.py::test_asking_again_is_bounded": 1,
    "documents/test_sync.py::test_a_file_that_hangs_the_parser_fails_alone": 1,
    "server/api/test_watching.py::test_names_beyond_the_cap_share_one_series": 1,
    "stores/test_runs.py::test_old_runs_expire_with_all_that_is_theirs": 2,
    "stores/test_store.py::test_the_audit_log_is_filtered_paged_and_expired": 1,
    "testing/test_offline.py::test_a_run_that_never_ends_is_stopped": 1,
}
"""How many limits each test tries, without a cap on memory."""

_UNTRIED = {
    "needs a local model": (
        "32 texts in a local embedding request",
        "100,000 bytes in a local embedding request",
        "512 tokens of a text for the local embedding model",
        "4 prompts at once for a local model",
        "1,024 tokens in a local model's reply",
    ),
    "needs a cluster": (
        "256 values at an indexed path on MongoDB",
        "a minute for a write on MongoDB",
        "30 seconds of a worker's silence",
        "32 shards at once",
        "64 to 1,000 rows in a shard",
    ),
    "needs a broker": (
        "100,000 waiting messages of core NATS",
        "65,535 records in one Consume",
        "128 MiB in one Consume",
    ),
    "needs a browser": (
        "600 lines of a diff in the console",
        "200 turns of a chat in the console",
        "200,000 characters edited in the console",
        "50 log lines of a task in the console",
    ),
    "is timed by a socket, a thread or another process, whose clock cannot be put forward": (
        "20 seconds for a file server's greeting",
        "2 minutes of a file server's silence",
        "2 minutes for the calls in flight after Ctrl-C",
    ),
    "has no case yet": (
        "2 GB to parse a synced file",
        "5 MB in a test's recording",
        "10,000 runs that wait for a trace collector",
        "3 days of trying to send a notice",
        "10 seconds for notices before a command exits",
        "15 minutes between failing polls",
        "30 seconds between tries of a broker",
        "30 seconds to connect in a flow's HTTP call",
        "the client's patience with a server that has gone",
        "10 seconds of waiting for the daily budget",
        "10 seconds for BigQuery to confirm a cancel",
        "23 hours for BigQuery's rows",
        "5 drafts of `flowmill create`",
        "100 rows that tell a CSV's delimiter",
        "max-result-mb for the output of a MyMagic job",
    ),
}
UNTRIED = {name: why for why, names in _UNTRIED.items() for name in names}
