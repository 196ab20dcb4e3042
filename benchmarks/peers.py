"""The peers, each in a virtual environment of its own."""

import shutil
import subprocess
import sys
from pathlib import Path

FOLDER = Path(__file__).resolve().parent / ".peers"
CLIENT = ("aiohttp==3.14.5", "uvloop==0.24.0")
REQUIREMENTS = {
    "DBOS": ("dbos==3.9.0", *CLIENT),
    "LangGraph": ("langgraph==1.3.6", "langgraph-checkpoint-sqlite==3.2.0", *CLIENT),
    "qdrant-client": ("qdrant-client==1.21.0",),
    "LiteLLM": ("litellm[proxy]==1.108.22", "uvicorn==0.58.0", *CLIENT),
    "openai": ("openai[aiohttp]==3.77.0", *CLIENT),
    "Curator": ("bespokelabs-curator==0.1.31", "litellm==1.83.7", "aiohttp==3.13.5", "datasets==3.6.0"),
    "ADBC": ("adbc-driver-postgresql==1.13.0", "pyarrow==27.0.0", "obstore==0.12.1"),
    "FastAPI": ("fastapi==0.170.9", "uvicorn==0.58.0", "httptools==0.9.0", *CLIENT),
}
LITELLM_DOWNLOADS = ("MODEL_COST_MAP", "ANTHROPIC_BETA_HEADERS", "AUTOROUTER_PRESETS", "BLOG_POSTS", "POLICY_TEMPLATES")
NO_TELEMETRY = {
    "DO_NOT_TRACK": "1",
    "LANGSMITH_TRACING": "false",
    "TELEMETRY_ENABLED": "false",
    "CURATOR_VIEWER": "false",
    "HF_HUB_OFFLINE": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "AWS_EC2_METADATA_DISABLED": "true",
    **{f"LITELLM_LOCAL_{name}": "True" for name in LITELLM_DOWNLOADS},
}


def python(peer: str) -> Path:
    """The peer's interpreter. Its environment is made anew if the requirements or Python have changed."""
    folder, requirements = FOLDER / peer.lower(), REQUIREMENTS[peer]
    interpreter, stamp = folder / "bin" / "python", folder / "installed.txt"
    wanted = "\n".join([sys.version, *requirements])
    if stamp.exists() and stamp.read_text() == wanted:
        return interpreter
    print(f"  installing {' '.join(requirements)}", file=sys.stderr)
    shutil.rmtree(folder, ignore_errors=True)
    if uv := shutil.which("uv"):
        create = [uv, "venv", "--quiet", "--python", sys.executable]
        install = [uv, "pip", "install", "--quiet", "--python", str(interpreter)]
    else:
        create = [sys.executable, "-m", "venv"]
        install = [str(interpreter), "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
    subprocess.run([*create, str(folder)], stdout=sys.stderr, check=True)
    subprocess.run([*install, *requirements], stdout=sys.stderr, check=True)
    stamp.write_text(wanted)
    return interpreter
