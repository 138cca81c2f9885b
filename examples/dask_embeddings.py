"""Embed many sentences with MiniLM on a Dask cluster, sending the model to each worker once."""

import argparse
import itertools
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from dask.distributed import Client, LocalCluster, WorkerPlugin, get_worker

import strop

BATCH, WORKERS = 100, 2
WORDS = [
    ["A", "The", "Our", "Every", "That", "No", "One", "Her", "His", "Their"],
    ["cat", "pilot", "robot", "baker", "child", "judge", "horse", "poet", "nurse", "neighbour"],
    ["sees", "paints", "sells", "finds", "hides", "wants", "moves", "loses", "counts", "repairs"],
    ["boats", "bread", "maps", "stones", "lamps", "books", "keys", "trees", "coins", "old clocks"],
]


class Embedding(WorkerPlugin):
    """Dask pickles a plugin once and gives it to each worker, also to one that joins later."""

    name = "embedding"

    def __init__(self, model: Any) -> None:
        self.model = model


def embed(input_ids: np.ndarray, attention_mask: np.ndarray) -> np.ndarray:
    """A task carries only its tokens."""
    plugin: Any = get_worker().plugins[Embedding.name]
    return plugin.model(input_ids, attention_mask)


def prepare(sentences: list[str], path: Path) -> list[tuple[np.ndarray, np.ndarray]]:
    """Save the compiled model, and return batches of tokens. The workers import none of this."""
    import torch
    import transformers
    from semantic_search import FREE_AXES, MODEL, Embedder

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)

    def tokenize(batch: list[str]) -> tuple[np.ndarray, np.ndarray]:
        tokens = tokenizer(batch, padding=True, return_tensors="np")
        return tokens["input_ids"], tokens["attention_mask"]

    # A trace keeps only the path that its example takes, so the example has padding.
    example = tuple(map(torch.from_numpy, tokenize(["Any shape will do.", "Really."])))
    with torch.no_grad(), warnings.catch_warnings(action="ignore"):
        traced = torch.jit.trace(Embedder().eval(), example, check_trace=False)
    strop.compile(traced, example, dynamic=FREE_AXES).save(path)
    return [tokenize(sentences[n : n + BATCH]) for n in range(0, len(sentences), BATCH)]


def main(count: int) -> None:
    every = (f"{' '.join(words)}." for words in itertools.product(*WORDS))
    sentences = list(itertools.islice(itertools.cycle(every), count))
    with TemporaryDirectory() as folder:
        print("Compiling MiniLM...", flush=True)
        batches = prepare(sentences, path := Path(folder, "minilm.strop"))
        model, alone = strop.load(path, threads=1), strop.load(path)
    cluster = LocalCluster(
        n_workers=WORKERS,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        # With no dashboard the scheduler still serves health checks, by default on a fixed port.
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    )
    with cluster, Client(cluster) as client:
        received = client.register_plugin(Embedding(model))
        print(f"Sent the model to {len(received)} workers", flush=True)
        vectors = np.concatenate(client.gather(client.map(embed, *zip(*batches, strict=True))))
    print(f"Embedded {len(vectors)} sentences in {len(batches)} batches", flush=True)
    expected = np.concatenate([alone(*batch) for batch in batches])
    print(f"Largest difference from a single process: {np.abs(vectors - expected).max():.1e}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sentences", type=int, default=10_000)
    main(parser.parse_args().sentences)
