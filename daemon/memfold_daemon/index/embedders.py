"""Turns texts into unit vectors, with a local ONNX model or at an OpenAI-compatible endpoint."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from memfold_daemon import engine, models
from memfold_daemon.models import ModelUnavailable
from memfold_daemon.settings import EmbedderSettings
from memfold_sync import names
from memfold_sync.batches import batched
from memfold_sync.errors import InvalidInput

Matrix = NDArray[np.float32]

_MODEL_FILES = ("onnx/model_quantized.onnx", "onnx/model.onnx", "model_quantized.onnx", "model.onnx")
_MAX_TOKENS = 256
# Larger batches fall out of the processor's cache, and are no faster.
_BATCH_TOKENS = 512
# Attention takes the square of a text's length in memory, so a long text is fastest alone.
_BATCH_SQUARES = 40_000
_MAX_THREADS = 4
# A trickle of writes is embedded on one core, which leaves the others to the writes themselves.
_TOKENS_FOR_A_THREAD = 8192
_ENDPOINT_BATCH = 64
_ENDPOINT_SECONDS = 20


class Embedder(Protocol):
    # Differs between any two embedders whose vectors cannot be compared.
    identity: str

    def embed(self, texts: Sequence[str]) -> Matrix: ...


def load(settings: EmbedderSettings) -> Embedder:
    try:
        return _Endpoint(settings, settings.base_url) if settings.base_url else _Local(settings)
    except ModelUnavailable:
        raise
    except InvalidInput as error:
        raise ModelUnavailable(str(error)) from None
    except Exception as error:  # ONNX Runtime's and the tokenizer's errors share no other base.
        raise ModelUnavailable(f"{settings.model} cannot be loaded: {error}") from None


class _Local:
    def __init__(self, settings: EmbedderSettings) -> None:
        from tokenizers import Tokenizer, Truncation

        model = models.fetch(settings.model, *_MODEL_FILES)
        tokenizer = Tokenizer.from_file(str(models.fetch(settings.model, "tokenizer.json")))
        tokenizer.padding, tokenizer.truncation = None, Truncation(_MAX_TOKENS)
        self._tokenizer = tokenizer.compile()
        self._session = models.session(model)
        self._inputs = [argument.name for argument in self._session.get_inputs()]
        self._pooling = settings.pooling
        self.identity = f"{models.checksum(model)} {settings.pooling} {settings.text_prefix}"
        self.embed(["Fails now if the model is not one that embeds."])

    def embed(self, texts: Sequence[str]) -> Matrix:
        tokens = [self._tokenizer.encode(text, encode_special_tokens=True).ids for text in texts]
        if len(tokens) == 1:
            return self._run(tokens)
        # Texts of one length go together, so nothing is padded. Each core takes batches of its own.
        batches: list[list[int]] = []
        lengths = list(map(len, tokens))
        for length, alike in groupby(sorted(range(len(tokens)), key=lengths.__getitem__), lengths.__getitem__):
            batches += batched(alike, max(1, min(_BATCH_TOKENS // length, _BATCH_SQUARES // length**2)))
        threads = min(_MAX_THREADS, os.cpu_count() or 1, 1 + sum(lengths) // _TOKENS_FOR_A_THREAD)
        with ThreadPoolExecutor(threads) as pool:
            vectors = np.concatenate(list(pool.map(lambda batch: self._run([tokens[n] for n in batch]), batches)))
        return vectors[np.argsort(np.concatenate(batches))]

    def _run(self, tokens: list[list[int]]) -> Matrix:
        ids = np.array(tokens, dtype=np.int64)
        given = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        output = self._session.run(None, {name: given[name] for name in self._inputs})[0]
        if output.ndim == 3:
            output = output[:, 0] if self._pooling == "cls" else output.sum(axis=1)
        return unit(output)


class _Endpoint:
    def __init__(self, settings: EmbedderSettings, url: str) -> None:
        self._client = engine.connect(url, settings.api_key, settings.api_key_env, _ENDPOINT_SECONDS)
        self._model = settings.model
        self.identity = names.digest(f"{url} {settings.model} {settings.text_prefix}".encode())

    def embed(self, texts: Sequence[str]) -> Matrix:
        import openai

        vectors: list[list[float]] = []
        try:
            for start in range(0, len(texts), _ENDPOINT_BATCH):
                batch = list(texts[start : start + _ENDPOINT_BATCH])
                data = self._client.embeddings.create(model=self._model, input=batch, encoding_format="float").data
                vectors += [item.embedding for item in sorted(data, key=lambda item: item.index or 0)]
            return unit(np.array(vectors, dtype=np.float32).reshape(len(texts), len(vectors[0])))
        except openai.OpenAIError as error:
            raise ModelUnavailable(f"the endpoint for {self._model} failed ({type(error).__name__})") from None
        except (AttributeError, IndexError, TypeError, ValueError):
            raise ModelUnavailable(f"the endpoint for {self._model} gave a malformed reply") from None


def unit(vectors: Matrix) -> Matrix:
    norms = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))[:, None]
    return np.asarray(vectors / np.maximum(norms, 1e-12), dtype=np.float32)
