"""A language model's tokens a second, eager and under `torch.compile(backend="strop")`."""

import json
import sys
import warnings
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from time import perf_counter
from typing import Annotated, Any

import torch
import transformers
import typer
from typer import Option

from benchmarks import machine
from strop.runtime.report import table

_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
_PROMPT_TOKENS = 8


@dataclass(frozen=True)
class Row:
    cache: str
    engine: str
    same_tokens: bool  # as eager's, in every round
    tokens_per_second: float
    ratio_to_eager: float
    share_of_bandwidth: float


def main(
    model: Annotated[str, Option(help="Its name on the Hugging Face hub, or a folder.")] = _MODEL,
    dynamic: Annotated[bool, Option("--dynamic", help="Time the dynamic cache too.")] = False,
    tokens: Annotated[int, Option(min=1, help="To generate in a round.")] = 64,
    threads: Annotated[int, Option(min=1, help="For both engines.")] = 2,
    rounds: Annotated[int, Option(min=1, help="The best one counts.")] = 3,
    as_json: Annotated[bool, Option("--json", help="Print JSON instead of a table.")] = False,
) -> None:
    """Time greedy generation in float32, and check that both engines give the same tokens."""
    torch.set_num_threads(threads)
    module = transformers.AutoModelForCausalLM.from_pretrained(model, dtype=torch.float32).eval()
    nbytes = bytes_per_token(module)
    bandwidth = machine.read_bandwidth(threads, nbytes)
    rows = [
        row
        for cache in ["static", *["dynamic"] * dynamic]
        for row in _compare(module, cache, tokens, threads, rounds, bandwidth / nbytes)
    ]
    cpu = machine.cpu_name()
    if as_json:
        setting = {"cpu": cpu, "threads": threads, "model": model, "tokens": tokens}
        memory = {"bytes_per_token": nbytes, "read_bytes_per_second": bandwidth}
        print(json.dumps({**setting, **memory, "results": list(map(asdict, rows))}, indent=2))
    else:
        print(f"{cpu}, threads: {threads}, read bandwidth: {bandwidth / 1e9:.1f} GB/s")
        print(f"{model}: {nbytes / 1e6:.3g} MB of weights read per token, {tokens} tokens\n")
        headings = ["cache", "engine", "tokens", "tokens/s", "vs eager", "of bandwidth"]
        print(table(headings, map(_cells, rows)))
    sys.exit(not all(row.same_tokens for row in rows))


def bytes_per_token(model: torch.nn.Module) -> int:
    """An embedding is read only one row at a time, unless the output layer shares it."""
    layers = (layer for layer in model.modules() if not isinstance(layer, torch.nn.Embedding))
    return sum(x.nbytes for layer in layers for x in layer.parameters(recurse=False))


def _compare(
    model: Any, cache: str, tokens: int, threads: int, rounds: int, most_per_second: float
) -> Iterator[Row]:
    rng = torch.Generator().manual_seed(0)
    prompt = torch.randint(3, model.config.vocab_size, (1, _PROMPT_TOKENS), generator=rng)
    torch.compiler.reset()
    options: Any = {"threads": threads, "fallback": False}
    eager = model.forward
    forwards = {"eager": eager, "strop": torch.compile(eager, backend="strop", options=options)}

    def generate(engine: str) -> tuple[list[int], float]:
        model.forward, start = forwards[engine], perf_counter()
        ids = model.generate(
            prompt,
            attention_mask=torch.ones_like(prompt),
            do_sample=False,
            min_new_tokens=tokens,
            max_new_tokens=tokens,
            cache_implementation=cache,
        )
        model.forward = eager
        return ids[0].tolist(), tokens / (perf_counter() - start)

    # The engines take turns. The first round compiles, so only its tokens count.
    runs = [{engine: generate(engine) for engine in forwards} for _ in range(1 + rounds)]
    rates = {engine: max(run[engine][1] for run in runs[1:]) for engine in forwards}
    for engine, rate in rates.items():
        same = all(run[engine][0] == runs[0]["eager"][0] for run in runs)
        yield Row(cache, engine, same, rate, rate / rates["eager"], rate / most_per_second)


def _cells(row: Row) -> list[str]:
    return [
        row.cache,
        row.engine,
        "same" if row.same_tokens else "different",
        f"{row.tokens_per_second:.1f}",
        f"{row.ratio_to_eager:.2f}",
        f"{row.share_of_bandwidth:.0%}",
    ]


if __name__ == "__main__":
    warnings.simplefilter("ignore")  # Dynamo warns of what it meets in transformers
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    typer.run(main)
