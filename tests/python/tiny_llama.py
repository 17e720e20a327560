"""A tiny Llama with random weights, laid out as onnxruntime-genai's builder does for each of its targets."""

import json

import numpy as np
import onnx
from onnx import TensorProto, helper
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

from harness import CONTRIB, Graph

LAYERS, HEADS, KV_HEADS, HEAD_SIZE, INNER, BLOCK, CONTEXT = 2, 4, 2, 16, 96, 32, 1024
HIDDEN = HEADS * HEAD_SIZE
END = "<|end|>"
# Printable ASCII. A byte-level tokenizer spells the space as Ġ.
VOCABULARY = [*map(chr, range(33, 127)), "Ġ", END]
TEMPLATE = (
    "{% for message in messages %}{{ message['role'][:1] + ':' + message['content'] + '<|end|>' }}{% endfor %}"
    "{% if add_generation_prompt %}{{ 'a:' }}{% endif %}"
)
PROVIDER_OPTIONS = {
    "cpu": [],
    "dml": [{"dml": {}}],
    "webgpu": [{"webgpu": {"enableGraphCapture": "0", "validationMode": "basic"}}],
}


class _Builder:
    """cpu is float32. dml is float16 with separate projections and rotary nodes. webgpu is int4 with tied weights."""

    def __init__(self, target):
        self.target, self.dtype = target, np.float32 if target == "cpu" else np.float16
        self.graph, self.random, self.outputs = Graph(), np.random.default_rng(0), {}
        angles = np.outer(np.arange(CONTEXT), 1e4 ** -np.linspace(0, 1, HEAD_SIZE // 2, endpoint=False))
        self.rotary = [self.graph.constant(f(angles).astype(self.dtype)) for f in (np.cos, np.sin)]

    def normal(self, shape, scale, mean=0):
        return self.random.normal(mean, scale, shape).astype(self.dtype)

    def quantized(self, k, n):
        """Codes from 1 to 15, which have no bias, and scales of either sign."""
        low, high = self.random.integers(1, 16, (2, n, k // BLOCK, BLOCK // 2), np.uint8)
        scales = self.normal((n, k // BLOCK), 0.25 / np.sqrt(k))
        return self.graph.constant(low | high << 4), self.graph.constant(scales)

    def project(self, x, k, n, weights=None):
        if self.target != "webgpu":
            return self.graph.op("MatMul", x, self.normal((k, n), 1 / np.sqrt(k)))
        weights = weights or self.quantized(k, n)
        return self.graph.op("MatMulNBits", x, *weights, K=k, N=n, bits=4, block_size=BLOCK, domain=CONTRIB)

    def add_and_norm(self, residual, x):
        weight = self.normal(HIDDEN, 0.1, 1)
        outputs = self.graph.multi("SkipSimplifiedLayerNormalization", 4, residual, x, weight, domain=CONTRIB)
        return outputs[3], outputs[0]

    def attention(self, x, layer, lengths):
        graph, shape = self.graph, ["batch_size", KV_HEADS, "past_sequence_length", "kv_cache_dim"]
        pasts = [graph.input(f"past_key_values.{layer}.{part}", self.dtype, shape) for part in ("key", "value")]
        if self.target == "dml":
            q, k, v = (self.project(x, HIDDEN, heads * HEAD_SIZE) for heads in (HEADS, KV_HEADS, KV_HEADS))
            q, k = (graph.op("RotaryEmbedding", each, "position_ids", *self.rotary, domain=CONTRIB) for each in (q, k))
            inputs = [q, k, v, *pasts, *lengths]
        else:
            packed = self.project(x, HIDDEN, (HEADS + 2 * KV_HEADS) * HEAD_SIZE)
            inputs = [packed, None, None, *pasts, *lengths, *self.rotary]
        settings = {"num_heads": HEADS, "kv_num_heads": KV_HEADS, "do_rotary": int(self.target != "dml")}
        result, *presents = graph.multi("GroupQueryAttention", 3, *inputs, domain=CONTRIB, **settings)
        for part, present in zip(("key", "value"), presents, strict=True):
            self.outputs[present] = f"present.{layer}.{part}", [*shape[:2], "total_sequence_length", shape[3]]
        return self.project(result, HIDDEN, HIDDEN)

    def feed_forward(self, x):
        gate, up = self.project(x, HIDDEN, INNER), self.project(x, HIDDEN, INNER)
        activated = self.graph.op("Mul", gate, self.graph.op("Sigmoid", gate))
        return self.project(self.graph.op("Mul", activated, up), INNER, HIDDEN)

    def model(self):
        graph, op, words = self.graph, self.graph.op, len(VOCABULARY)
        for name in ("input_ids", "position_ids") if self.target == "dml" else ("input_ids",):
            graph.input(name, np.int64, ["batch_size", "sequence_length"])
        mask = graph.input("attention_mask", np.int64, ["batch_size", "total_sequence_length"])
        lengths = [op("Sub", op("ReduceSum", mask, [1], keepdims=0), [1]), op("Gather", op("Shape", mask), 1)]
        lengths = [op("Cast", length, to=TensorProto.INT32) for length in lengths]

        tied = self.quantized(HIDDEN, words) if self.target == "webgpu" else None
        if tied:
            table = op("Reshape", tied[0], [words, HIDDEN // 2])
            residual = op("GatherBlockQuantized", table, "input_ids", tied[1], block_size=BLOCK, domain=CONTRIB)
        else:
            residual = op("Gather", self.normal((words, HIDDEN), 1), "input_ids")
        x = op("SimplifiedLayerNormalization", residual, self.normal(HIDDEN, 0.1, 1))
        for layer in range(LAYERS):
            residual, x = self.add_and_norm(residual, self.attention(x, layer, lengths))
            residual, x = self.add_and_norm(residual, self.feed_forward(x))
        if tied:
            x = op("Unsqueeze", op("Gather", x, -1, axis=1), [1])
        logits = "logits", ["batch_size", 1 if tied else "sequence_length", words]
        return self.named({self.project(x, HIDDEN, words, tied): logits, **self.outputs})

    def named(self, outputs):
        model = self.graph.model()
        for node in model.graph.node:
            node.output[:] = [outputs[name][0] if name in outputs else name for name in node.output]
            if node.op_type == "SkipSimplifiedLayerNormalization":
                node.output[1:3] = ["", ""]
        element = helper.np_dtype_to_tensor_dtype(np.dtype(self.dtype))
        model.graph.output.extend(helper.make_tensor_value_info(n, element, shape) for n, shape in outputs.values())
        return model


def write_folder(folder, target, *, end=END):
    """`end` is the token that stops generation."""
    folder.mkdir(parents=True, exist_ok=True)
    model = _Builder(target).model()
    onnx.save(model, folder / "model.onnx")

    tokenizer = Tokenizer(models.BPE({word: index for index, word in enumerate(VOCABULARY)}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens([END])
    tokenizer.save(str(folder / "tokenizer.json"))
    settings = {"tokenizer_class": "GPT2Tokenizer", "eos_token": END, "unk_token": END, "chat_template": TEMPLATE}
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))

    inputs = {each.name: each.name for each in model.graph.input if not each.name.startswith("past")}
    decoder = {
        "session_options": {"intra_op_num_threads": 1, "provider_options": PROVIDER_OPTIONS[target]},
        "filename": "model.onnx",
        "head_size": HEAD_SIZE,
        "hidden_size": HIDDEN,
        "num_attention_heads": HEADS,
        "num_hidden_layers": LAYERS,
        "num_key_value_heads": KV_HEADS,
        "inputs": inputs | {f"past_{part}_names": f"past_key_values.%d.{part}" for part in ("key", "value")},
        "outputs": {"logits": "logits"} | {f"present_{part}_names": f"present.%d.{part}" for part in ("key", "value")},
    }
    described = {
        "type": "llama",
        "context_length": CONTEXT,
        "vocab_size": len(VOCABULARY),
        "eos_token_id": VOCABULARY.index(end),
        "pad_token_id": VOCABULARY.index(END),
        "decoder": decoder,
    }
    search = {"max_length": CONTEXT, "past_present_share_buffer": True, "top_k": 50}
    (folder / "genai_config.json").write_text(json.dumps({"model": described, "search": search}))
    return folder
