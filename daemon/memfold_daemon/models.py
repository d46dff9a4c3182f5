"""Finds a local model's files: in a folder, in the Hugging Face cache, or, on first use, on the hub."""

import hashlib
import os
from pathlib import Path
from typing import Any

# In a model setting: do without.
NONE = "none"


class ModelUnavailable(Exception):
    """The message says why, for `status`."""


def fetch(model: str, *choices: str) -> Path:
    """The first of these files that a model has. `model` is a folder, or a repository's name on the hub."""
    if model.startswith(("/", "~")):
        folder = Path(model).expanduser()
        if found := next((folder / name for name in choices if (folder / name).is_file()), None):
            return found
        raise ModelUnavailable(f"{folder} has no {' or '.join(choices)}")

    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    from huggingface_hub import hf_hub_download

    cause = ""
    # The cache first, so that a machine which has the model never waits for the network.
    for offline in True, False:
        for name in choices:
            try:
                return Path(hf_hub_download(model, name, local_files_only=offline))
            except Exception as error:  # The hub's client raises its own errors, and those of its HTTP library.
                cause = type(error).__name__
    raise ModelUnavailable(f"{model} could not be fetched from the Hugging Face hub ({cause})")


def checksum(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def session(model: Path | bytes, threads: int = 1) -> Any:
    """An ONNX Runtime session that does not spin while idle, and gives its memory back after a batch."""
    # Before the import: from then on it would make a device id and report to Microsoft, whatever its API is told.
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.enable_cpu_mem_arena = False
    options.log_severity_level = 4
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
