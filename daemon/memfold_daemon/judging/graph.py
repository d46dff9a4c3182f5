"""Builds an ONNX graph from the safetensors weights of a DeBERTa-v3 sequence classifier, without torch.

The graph reads one unpadded sequence, so a result never depends on what else is being judged. Weights take a byte.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import NodeProto, TensorProto, helper, numpy_helper
from safetensors import safe_open

# What the graph takes for granted. Every size of DeBERTa-v3 has these settings.
_ARCHITECTURE = {
    "model_type": "deberta-v2",
    "hidden_act": "gelu",
    "norm_rel_ebd": "layer_norm",
    "position_biased_input": False,
    "position_buckets": 256,
    "share_att_key": True,
    "type_vocab_size": 0,
}
_ROWS_AT_ONCE = 8192


def build(config: Mapping[str, Any], weights: Path, window: int) -> bytes:
    """Maps `tokens` [n], n <= window, to `probabilities` [1, labels].

    Up to a window of 128 each distance between tokens has an embedding of its own, so there are no buckets to compute.
    """
    if any(config.get(name) != value for name, value in _ARCHITECTURE.items()) or config.get("conv_kernel_size"):
        raise ValueError("it is not a DeBERTa-v3 model")
    with safe_open(weights, "np") as tensors:
        return _Classifier(config, tensors, window).serialize()


class _Classifier:
    def __init__(self, config: Mapping[str, Any], tensors: Any, window: int) -> None:
        self.config, self.tensors, self.window = config, tensors, window
        self.heads: int = config["num_attention_heads"]
        self.width: int = config["hidden_size"]
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []

        # A sequence of n tokens has 2n - 1 distances: `span` cuts them from the table, `distance` indexes the cut.
        count = self.op("Shape", "tokens")
        self.span = self.op("Sub", [window], count), self.op("Add", [window - 1], count)
        places = self.op("Range", 0, self.op("Squeeze", count), 1)
        offsets = self.op("Sub", self.op("Unsqueeze", places, [1]), places)
        shape = self.op("Concat", [self.heads], count, count, axis=0)
        self.distance = self.op("Expand", self.op("Add", offsets, self.op("Sub", count, [1])), shape)
        self.distance_back = self.op("Transpose", self.distance, perm=[0, 2, 1])
        self.distances = self._distance_embeddings()

    def serialize(self) -> bytes:
        state = self._embed()
        for layer in range(self.config["num_hidden_layers"]):
            name = f"deberta.encoder.layer.{layer}"
            attended = self._attend(state, f"{name}.attention.self")
            state = self._add_and_norm(state, attended, f"{name}.attention.output")
            inner = self.op("Gelu", self._linear(state, f"{name}.intermediate.dense"))
            state = self._add_and_norm(state, inner, f"{name}.output")
        pooled = self.op("Gelu", self._exact_linear(self.op("Gather", state, [0]), "pooler.dense"))
        self.nodes.append(helper.make_node("Softmax", [self._exact_linear(pooled, "classifier")], ["probabilities"]))
        inputs = [helper.make_tensor_value_info("tokens", TensorProto.INT64, ["n"])]
        outputs = [helper.make_tensor_value_info("probabilities", TensorProto.FLOAT, None)]
        graph = helper.make_graph(self.nodes, "entailment", inputs, outputs, self.constants)
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=9)
        return bytes(model.SerializeToString())

    def op(self, kind: str, *inputs: Any, **attributes: Any) -> str:
        """Adds a node, and names its output. An input that is not a name becomes a constant."""
        names = [value if isinstance(value, str) else self._constant(value) for value in inputs]
        self.nodes.append(helper.make_node(kind, names, [f"n{len(self.nodes)}"], **attributes))
        return f"n{len(self.nodes) - 1}"

    def _constant(self, value: Any) -> str:
        self.constants.append(numpy_helper.from_array(np.asarray(value), f"c{len(self.constants)}"))
        return self.constants[-1].name

    def _tensor(self, name: str) -> NDArray[np.float32]:
        return np.asarray(self.tensors.get_tensor(name), np.float32)

    def _parameters(self, name: str) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        return self._tensor(f"{name}.weight"), self._tensor(f"{name}.bias")

    def _embed(self) -> str:
        table = self.tensors.get_slice("deberta.embeddings.word_embeddings.weight")
        count = table.get_shape()[0]
        parts = [_quantize(table[at : min(at + _ROWS_AT_ONCE, count)]) for at in range(0, count, _ROWS_AT_ONCE)]
        rows = self.op("Gather", np.concatenate([rows for rows, _ in parts]), "tokens")
        scales = self.op("Gather", np.concatenate([scales for _, scales in parts])[:, None], "tokens")
        embedded = self.op("Mul", self.op("Cast", rows, to=TensorProto.FLOAT), scales)
        return self._norm(embedded, "deberta.embeddings.LayerNorm")

    def _distance_embeddings(self) -> NDArray[np.float32]:
        table = self._tensor("deberta.encoder.rel_embeddings.weight")
        rows = table[len(table) // 2 - self.window + 1 : len(table) // 2 + self.window]
        gain, bias = self._parameters("deberta.encoder.LayerNorm")
        spread = np.sqrt(rows.var(1, keepdims=True) + self.config["layer_norm_eps"])
        return np.asarray((rows - rows.mean(1, keepdims=True)) / spread * gain + bias, np.float32)

    def _attend(self, state: str, name: str) -> str:
        """A score is the sum of three products: query with key, query with distance, and key with distance."""
        query, key, value = (
            self.op("Reshape", self._linear(state, f"{name}.{part}_proj"), [0, self.heads, -1])
            for part in ("query", "key", "value")
        )
        query, key, value = (self.op("Transpose", part, perm=[1, 0, 2]) for part in (query, key, value))
        scores = self.op("MatMul", query, self.op("Transpose", key, perm=[0, 2, 1]))
        scores = self.op("Add", scores, self._by_distance(query, f"{name}.key_proj", self.distance))
        of_keys = self._by_distance(key, f"{name}.query_proj", self.distance_back)
        scores = self.op("Add", scores, self.op("Transpose", of_keys, perm=[0, 2, 1]))
        shares = self.op("Softmax", self.op("Mul", scores, np.float32((3 * self.width / self.heads) ** -0.5)))
        return self.op("Reshape", self.op("Transpose", self.op("MatMul", shares, value), perm=[1, 0, 2]), [0, -1])

    def _by_distance(self, content: str, projection: str, index: str) -> str:
        weight, bias = self._parameters(projection)
        table = (self.distances @ weight.T + bias).reshape(len(self.distances), self.heads, -1).transpose(1, 2, 0)
        products = self.op("MatMul", content, self.op("Slice", table, *self.span, [2]))
        return self.op("GatherElements", products, index, axis=2)

    def _add_and_norm(self, state: str, update: str, name: str) -> str:
        return self._norm(self.op("Add", state, self._linear(update, f"{name}.dense")), f"{name}.LayerNorm")

    def _norm(self, state: str, name: str) -> str:
        return self.op("LayerNormalization", state, *self._parameters(name), epsilon=self.config["layer_norm_eps"])

    def _exact_linear(self, state: str, name: str) -> str:
        return self.op("Gemm", state, *self._parameters(name), transB=1)

    def _linear(self, state: str, name: str) -> str:
        weight, bias = self._parameters(name)
        # Seven bits, because with eight the product saturates on x86 processors without VNNI.
        rows, scales = _quantize(weight, 63)
        small, scale, zero = (f"n{len(self.nodes)}{part}" for part in ("", "s", "z"))
        self.nodes.append(helper.make_node("DynamicQuantizeLinear", [state], [small, scale, zero]))
        product = self.op("MatMulInteger", small, rows.T, zero)
        scaled = self.op("Mul", self.op("Cast", product, to=TensorProto.FLOAT), self.op("Mul", scale, scales))
        return self.op("Add", scaled, bias)


def _quantize(rows: NDArray[np.float32], top: int = 127) -> tuple[NDArray[np.int8], NDArray[np.float32]]:
    """Each row as whole numbers, and the scale that restores it."""
    scales = np.maximum(np.abs(rows).max(1).astype(np.float32), 1e-12) / top
    return np.rint(rows / scales[:, None]).astype(np.int8), scales
