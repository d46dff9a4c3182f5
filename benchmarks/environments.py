"""Builds, once, what a run needs from the network: an environment for each peer, and the models.

The peers get the fp32 file of the repository that memfold takes its int8 file from. They read 256 tokens of a text,
the limit that fastembed documents for this model.
"""

import json
import os
import shutil
import sys
from pathlib import Path

from huggingface_hub import hf_hub_download
from platformdirs import user_cache_path

from harness import run
from memfold_daemon.settings import EmbedderSettings

CACHE = Path(os.environ.get("MEMFOLD_BENCHMARK_CACHE") or user_cache_path("memfold-benchmarks"))
# Where fastembed looks for the model. memfold can read the same folder.
FP32_MODEL = CACHE / "models" / "fast-all-MiniLM-L6-v2"
FASTEMBED_NAME = "sentence-transformers/all-MiniLM-L6-v2"
PEERS = {
    "mem0": ["mem0ai==2.2.1", "fastembed==0.10.1"],
    "basic-memory": ["basic-memory==0.24.1"],
    "semhash": ["semhash==0.5.0"],
}

_UV = Path(sys.executable).with_name("uv")
_MODEL_FILES = "onnx/model.onnx", "config.json", "tokenizer.json", "tokenizer_config.json", "special_tokens_map.json"
_PEER_TOKENS = 256
_LIBRARIES = {"mem0ai", "basic-memory", "semhash", "fastembed", "onnxruntime", "qdrant-client", "usearch", "numpy"}
_LIBRARIES |= {"memfold", "grpcio", "lancedb", "mcp"}


def program(peer: str, name: str = "python") -> Path:
    return CACHE / peer / "bin" / name


def build(peer: str) -> None:
    folder, wanted = CACHE / peer, " ".join(PEERS[peer])
    if (stamp := folder / ".built").exists() and stamp.read_text() == wanted:
        return
    print(f"Setting up {folder} ...", file=sys.stderr)
    shutil.rmtree(folder, ignore_errors=True)
    if peer != "basic-memory":
        run([_UV, "venv", "--python", sys.executable, folder])
    elif conda := next(filter(shutil.which, ("micromamba", "mamba", "conda")), None):
        run([conda, "create", "-y", "-p", folder, "--override-channels", "-c", "conda-forge", "python=3.12"])
    else:
        sys.exit("basic-memory needs conda-forge's Python, whose SQLite loads extensions. Install micromamba.")
    run([_UV, "pip", "install", "--compile-bytecode", "--python", program(peer), *PEERS[peer]])
    stamp.write_text(wanted)


def fetch_fp32_model() -> None:
    FP32_MODEL.mkdir(parents=True, exist_ok=True)
    for name in _MODEL_FILES:
        if not (copy := FP32_MODEL / Path(name).name).exists():
            Path(shutil.copyfile(hf_hub_download(EmbedderSettings().model, name), f"{copy}.part")).rename(copy)
    limits = FP32_MODEL / "tokenizer_config.json"
    limits.write_text(json.dumps(json.loads(limits.read_text()) | {"model_max_length": _PEER_TOKENS}))


def variables(home: Path) -> dict[str, str]:
    """A peer's environment variables: a home of its own, the model, and no telemetry, updates or downloads."""
    home.mkdir(parents=True, exist_ok=True)
    kept = {name: value for name, value in os.environ.items() if not name.startswith(("XDG_", "BASIC_MEMORY", "MEM0"))}
    return kept | {
        "HOME": str(home),
        "FASTEMBED_CACHE_PATH": str(FP32_MODEL.parent),
        "HF_HUB_OFFLINE": "1",
        "HF_HUB_DISABLE_TELEMETRY": "1",
        "ORT_DISABLE_TELEMETRY": "1",
        "MEM0_TELEMETRY": "False",
        # mem0 builds a chat client, though nothing here calls it.
        "OPENAI_API_KEY": "unused",
        "BASIC_MEMORY_NO_PROMOS": "1",
        "BASIC_MEMORY_AUTO_UPDATE": "false",
        "BASIC_MEMORY_FORCE_LOCAL": "true",
        "BASIC_MEMORY_SEMANTIC_EMBEDDING_MODEL": FASTEMBED_NAME,
        "FASTMCP_CHECK_FOR_UPDATES": "off",
        "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    }


def versions(python: Path | str) -> dict[str, str]:
    packages = json.loads(run([_UV, "pip", "list", "--format=json", "--python", python]))
    found = {package["name"]: package["version"] for package in packages if package["name"] in _LIBRARIES}
    return {"python": run([python, "--version"]).split()[1], **found}
