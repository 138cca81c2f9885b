"""Rank sentences against a query with MiniLM, compiled from TorchScript and from ONNX."""

import statistics
import time
import timeit
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
import transformers
from torch import Tensor, nn

import strop

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
QUERY = "How can I make my neural network run faster?"
SENTENCES = [
    "The cheetah is the fastest animal on land.",
    "Let the dough rest overnight before you bake it.",
    "Compiling a deep learning model speeds up inference.",
    "Our office network was down for most of Tuesday.",
    "Fusing operators saves trips to memory, so each layer takes less time.",
    "A kitten is asleep on the windowsill.",
]
FREE_AXES = {name: {0: "batch", 1: "sequence"} for name in ("input_ids", "attention_mask")}


class Embedder(nn.Module):
    """From tokens to one unit vector per sentence: the mean of its tokens' states."""

    def __init__(self) -> None:
        super().__init__()
        self.encoder = transformers.AutoModel.from_pretrained(MODEL)

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> Tensor:
        states = self.encoder(input_ids=input_ids, attention_mask=attention_mask).last_hidden_state
        mask = attention_mask.unsqueeze(-1).float()
        return nn.functional.normalize((states * mask).sum(1) / mask.sum(1))


def from_torchscript(model: nn.Module, example: tuple[Tensor, ...]) -> Any:
    traced = torch.jit.trace(model, example, check_trace=False)
    return strop.compile(traced, example, dynamic=FREE_AXES)


def from_onnx(model: nn.Module, example: tuple[Tensor, ...]) -> Any:
    with TemporaryDirectory() as folder:
        path = Path(folder, "minilm.onnx")
        torch.onnx.export(
            model, example, path, input_names=list(FREE_AXES), dynamic_axes=FREE_AXES, dynamo=False
        )
        return strop.compile(path)  # the file says which axes are free


def milliseconds(call: Callable[[], Any]) -> float:
    time.sleep(0.2)  # the last engine's threads spin for a while before they sleep
    return 1e3 * statistics.median(timeit.repeat(call, number=1, repeat=30))


@torch.no_grad()
def main() -> None:
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)

    def tokenize(sentences: list[str]) -> tuple[Tensor, ...]:
        tokens = tokenizer(sentences, padding=True, return_tensors="pt")
        return tokens["input_ids"], tokens["attention_mask"]

    model = Embedder().eval()
    # A trace keeps only the path that its example takes, so the example has padding.
    example = tokenize(["Any shape will do.", "Really."])
    print(f"Compiling {MODEL} from TorchScript...", flush=True)
    fast = from_torchscript(model, example)
    print("Compiling it from ONNX...", flush=True)
    fast_onnx = from_onnx(model, example)

    query, corpus = tokenize([QUERY]), tokenize(SENTENCES)
    scores = (fast(*corpus) @ fast(*query)[0]).tolist()
    print(f"\n{QUERY}")
    for score, sentence in sorted(zip(scores, SENTENCES, strict=True), reverse=True):
        print(f"  {score:5.2f}  {sentence}")

    calls = {
        "PyTorch": partial(model, *corpus),
        "strop from TorchScript": partial(fast, *corpus),
        "strop from ONNX": partial(fast_onnx, *(x.numpy() for x in corpus)),
    }
    expected = model(*corpus).numpy()
    times = {name: milliseconds(call) for name, call in calls.items()}
    print(f"\n{f'Embedding {len(SENTENCES)} sentences':24}      ms  speed-up  largest difference")
    for name, call in calls.items():
        difference = np.abs(np.asarray(call()) - expected).max()
        speedup = times["PyTorch"] / times[name]
        print(f"  {name:22}{times[name]:8.2f}{speedup:9.2f}x{difference:20.1e}")


if __name__ == "__main__":
    warnings.simplefilter("ignore")  # tracing and exporting warn of every Python value they meet
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    main()
