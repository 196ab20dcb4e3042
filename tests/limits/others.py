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
    "takes a real model minutes to reach": ("1,024 tokens in a local model's reply",),
    "needs a cluster": (
        "256 values at an indexed path on MongoDB",
        "a minute for a write on MongoDB",
        "30 seconds of a worker's silence",
        "32 shards at once",
        "64 to 1,000 rows in a shard",
    ),
    "is timed by a socket, a thread or another process, whose clock cannot be put forward": (
        "20 seconds for a file server's greeting",
        "2 minutes of a file server's silence",
        "2 minutes for the calls in flight after Ctrl-C",
    ),
}
UNTRIED = {name: why for why, names in _UNTRIED.items() for name in names}
