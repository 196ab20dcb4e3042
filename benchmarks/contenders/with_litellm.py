"""The LiteLLM proxy at its lightest: one worker, a master key, no database and no spend logs."""

import json
import os
import sys
import sysconfig
from pathlib import Path

if __name__ == "__main__":
    port, key = sys.argv[1:]
    upstream = {"model": "openai/gpt-4o-mini", "api_base": os.environ["OPENAI_BASE_URL"], "api_key": "mock"}
    config = {
        "model_list": [{"model_name": "chat", "litellm_params": upstream}],
        "litellm_settings": {"telemetry": False},
        "general_settings": {"master_key": key, "disable_spend_logs": True},
    }
    Path("litellm.yaml").write_text(json.dumps(config))
    tokenizers = f"{sysconfig.get_path('purelib')}/litellm/litellm_core_utils/tokenizers"
    os.environ.update(LITELLM_MODE="PRODUCTION", LITELLM_LOG="ERROR", TIKTOKEN_CACHE_DIR=tokenizers)
    # It prints a line for each request, to a pipe that nobody reads.
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    program = str(Path(sys.executable).parent / "litellm")
    options = ["--config", "litellm.yaml", "--host", "127.0.0.1", "--port", port, "--telemetry", "False"]
    os.execv(program, [program, *options])
