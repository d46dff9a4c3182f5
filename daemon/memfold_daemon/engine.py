"""The engine: an OpenAI-compatible chat endpoint that the user named in config.toml, asked for JSON."""

import os
import re
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any, TypeVar

import msgspec

from memfold_daemon.settings import EngineSettings
from memfold_sync.errors import InvalidInput

if TYPE_CHECKING:
    from openai import OpenAI

T = TypeVar("T")
R = TypeVar("R")

NO_MODEL = "no_model"

_FENCED = re.compile(r"```[a-zA-Z]*\s*(\{.*\})\s*```", re.S)
_THINKING = re.compile(r"\A\s*<think>.*?</think>", re.S)
_RATE_LIMIT_WAITS = (1.0, 4.0)
# The openai library would send these to whatever endpoint it is given.
_AMBIENT = ("OPENAI_ADMIN_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID", "OPENAI_CUSTOM_HEADERS", "OPENAI_LOG")


class NoAnswer(Exception):
    """One call gave nothing usable. The message holds no text of the request or the reply."""


def connect(base_url: str, api_key: str | None, api_key_env: str | None, timeout: float) -> "OpenAI":
    """A client that sends the key named in the settings, and nothing that merely lies in the environment."""
    key = api_key or (os.environ.get(api_key_env) if api_key_env else "none")
    if not key:
        raise InvalidInput(
            f"api_key_env names {api_key_env}, which the daemon's environment lacks. "
            "Set it, then run `memfold daemon stop`; the next command starts the daemon with it."
        )
    for name in _AMBIENT:
        os.environ.pop(name, None)
    # Imported here: it costs 0.7 s and much memory, which a daemon without an engine should not pay.
    from openai import OpenAI

    return OpenAI(base_url=base_url, api_key=key, timeout=timeout, max_retries=0)


class Engine:
    def __init__(self, settings: EngineSettings) -> None:
        self.name = settings.model
        self._settings = settings
        self._client = connect(settings.base_url, settings.api_key, settings.api_key_env, settings.timeout_seconds)
        # Parameters that this endpoint has rejected by name.
        self._unsupported: set[str] = set()

    def each(self, work: Callable[[T], R], items: Sequence[T]) -> Iterator[R | NoAnswer]:
        """Runs `work` on several items at once, and yields the results in order."""

        def attempt(item: T) -> R | NoAnswer:
            try:
                return work(item)
            except NoAnswer as error:
                return error

        pool = ThreadPoolExecutor(self._settings.concurrency, "engine")
        try:
            yield from pool.map(attempt, items)
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    def ask(self, instructions: str, data: object, schema: dict[str, Any], answer: type[T]) -> T:
        """Users' text travels only as JSON `data`, never as part of the instructions."""
        request: dict[str, Any] = {
            "model": self._settings.model,
            "messages": [
                {"role": "system", "content": instructions},
                {"role": "user", "content": msgspec.json.encode(data).decode()},
            ],
            "temperature": 0,
            "response_format": {
                "type": "json_schema",
                "json_schema": {"name": "answer", "strict": True, "schema": schema},
            },
        }
        reply = _THINKING.sub("", self._complete(request))
        fenced = None if reply.lstrip().startswith("{") else _FENCED.search(reply)
        try:
            return msgspec.json.decode(fenced[1] if fenced else reply, type=answer)
        except msgspec.DecodeError:
            raise NoAnswer("the reply was malformed") from None

    def _complete(self, request: dict[str, Any]) -> str:
        import openai

        waits = list(_RATE_LIMIT_WAITS)
        while True:
            sent = {key: value for key, value in request.items() if key not in self._unsupported}
            try:
                response = self._client.chat.completions.with_raw_response.create(**sent)
                message = msgspec.json.decode(response.content, type=_Completion).choices[0].message
            except openai.APITimeoutError:
                raise NoAnswer("the call timed out") from None
            except openai.APIConnectionError:
                raise NoAnswer("the endpoint could not be reached") from None
            except openai.APIStatusError as error:
                rejected = {key for key in ("temperature", "response_format") if key in sent and key in error.message}
                if error.status_code in (400, 422) and rejected:
                    self._unsupported |= rejected
                elif error.status_code == 429 and waits:
                    time.sleep(waits.pop(0))
                else:
                    raise NoAnswer(f"the endpoint answered HTTP {error.status_code}") from None
            except (msgspec.DecodeError, IndexError):
                raise NoAnswer("the reply was malformed") from None
            else:
                if message.refusal or not message.content:
                    raise NoAnswer("the model refused")
                return message.content


def object_schema(**properties: dict[str, Any]) -> dict[str, Any]:
    """The form that strict structured output needs: every property required, and no others."""
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


class _Message(msgspec.Struct):
    content: str | None = None
    refusal: str | None = None


class _Choice(msgspec.Struct):
    message: _Message


class _Completion(msgspec.Struct):
    choices: list[_Choice]
