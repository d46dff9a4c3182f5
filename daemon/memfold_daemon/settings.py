"""config.toml. An unknown key or a bad value is an error that names it."""

import contextlib
import os
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from memfold_sync import disk
from memfold_sync.errors import InvalidInput

Text = Annotated[str, Meta(min_length=1)]
Url = Annotated[str, Meta(pattern=r"^https?://[^/\s]+")]


@dataclass(frozen=True)
class Places:
    config: Path
    state: Path
    stores: Path
    socket: Path


class _Table(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    pass


class SyncSettings(_Table, frozen=True):
    dir: Text | None = None


class EngineSettings(_Table, frozen=True):
    base_url: Url
    model: Text
    api_key: Text | None = None
    api_key_env: Text | None = None
    timeout_seconds: Annotated[float, Meta(gt=0, le=3600)] = 60
    concurrency: Annotated[int, Meta(ge=1, le=64)] = 4


class EmbedderSettings(_Table, frozen=True):
    # A repository on the Hugging Face hub, a folder, "none", or with `base_url` the endpoint's name for it.
    model: Text = "Xenova/all-MiniLM-L6-v2"
    base_url: Url | None = None
    api_key: Text | None = None
    api_key_env: Text | None = None
    pooling: Literal["mean", "cls"] = "mean"
    query_prefix: str = ""
    text_prefix: str = ""


class JudgeSettings(_Table, frozen=True):
    # The entailment model: a repository on the Hugging Face hub, a folder, or "none". Unset for the default.
    model: Text | None = None


class Settings(_Table, frozen=True):
    sync: SyncSettings = SyncSettings()
    engine: EngineSettings | None = None
    embedder: EmbedderSettings = EmbedderSettings()
    judge: JudgeSettings = JudgeSettings()


_TEMPLATE = """\
# memfold's settings. The daemon reads this file again whenever it changes.

# A chat model for `merge-scan`: any OpenAI-compatible endpoint. Nothing is sent anywhere unless it is set here.
# [engine]
# base_url = "http://localhost:11434/v1"
# model = "qwen3"
# api_key_env = "OPENAI_API_KEY"
"""


class SettingsFile:
    def __init__(self, places: Places) -> None:
        self._places = places
        self._read: tuple[str, Settings] = ("", Settings())

    def current(self) -> Settings:
        path = self._places.config
        try:
            stamp = disk.stamp(path.stat())
            if stamp != self._read[0]:
                self._read = stamp, msgspec.convert(tomllib.loads(self._text()), Settings)
        except FileNotFoundError:
            return Settings()
        except (OSError, ValueError) as error:
            raise InvalidInput(f"{path}: {str(error).replace('`$.', '`')}") from None
        return self._read[1]

    def last(self) -> Settings:
        """The current settings or, while the file is wrong, the last that were right."""
        with contextlib.suppress(InvalidInput):
            return self.current()
        return self._read[1]

    def sync_dir(self) -> Path | None:
        given = self.current().sync.dir
        return self._checked_area(given) if given else None

    def initialize(self, sync_dir: str) -> None:
        """Creates the file if need be, and sets the sync area if one is given. Comments stay."""
        import tomlkit

        self.current()
        path = self._places.config.resolve()
        document = tomlkit.parse(self._text() if path.exists() else _TEMPLATE)
        if sync_dir:
            area = self._checked_area(sync_dir)
            try:
                (area / "changes").mkdir(parents=True, exist_ok=True)
            except OSError as error:
                raise InvalidInput(f"Cannot use {area} as the sync area: {disk.describe(error)}.") from None
            document.setdefault("sync", tomlkit.table())["dir"] = str(area)
        path.parent.mkdir(parents=True, exist_ok=True)
        temporary = path.with_name(f".{path.name}.tmp")
        temporary.touch(mode=0o600)  # It may come to hold an API key.
        temporary.write_text(tomlkit.dumps(document), encoding="utf-8")
        temporary.replace(path)

    def _text(self) -> str:
        return self._places.config.read_text(encoding="utf-8-sig")

    def _checked_area(self, given: str) -> Path:
        area = (self._places.config.parent / os.path.expanduser(given)).resolve()
        for what, place in (("the store directories", self._places.stores), ("the local state", self._places.state)):
            if area.is_relative_to(place.resolve()) or place.resolve().is_relative_to(area):
                raise InvalidInput(
                    f"The sync area (sync.dir) {area} overlaps {what} in {place}. A sync tool that replicates those "
                    "can lose facts. Choose a folder of its own for the sync area."
                )
        return area
