"""Curator, which can resume. Its own rate limits are lifted, and its display is the plain one."""

import json
import os
import sysconfig
from typing import Any

from benchmarks.contenders import jobs


def main(at_once: int) -> None:
    tokenizers = f"{sysconfig.get_path('purelib')}/litellm/litellm_core_utils/tokenizers"
    os.environ.update(TIKTOKEN_CACHE_DIR=tokenizers, LITELLM_MODE="PRODUCTION", LITELLM_LOG="ERROR")
    os.environ.update(CURATOR_CACHE_DIR="curator", CURATOR_DISABLE_RICH_DISPLAY="1", HF_HOME="huggingface")
    # These read the environment as they are imported.
    from bespokelabs import curator
    from datasets import Dataset

    class Classify(curator.LLM):
        def prompt(self, input: dict[str, Any]) -> list[dict[str, str]]:
            return jobs.messages(input["review"])

        def parse(self, input: dict[str, Any], response: str) -> dict[str, Any]:
            return {**input, "output": response}

    with open(jobs.ROWS) as lines:
        rows = Dataset.from_list([{"index": index, **json.loads(line)} for index, line in enumerate(lines)])
    settings = {
        "base_url": os.environ["OPENAI_BASE_URL"],
        "max_concurrent_requests": at_once,
        "max_requests_per_minute": 10**7,
        "max_tokens_per_minute": 10**12,
    }
    Classify(model_name=jobs.MODEL, backend="openai", backend_params=settings)(rows).dataset.to_json(jobs.RESULTS)


if __name__ == "__main__":
    main(*jobs.arguments()[1])
