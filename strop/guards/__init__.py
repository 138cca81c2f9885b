"""Guards, which tell whether a PyTorch model is still as it was compiled. They need no compiler.

| Guard | Is for | Compares |
|---|---|---|
| `AttributeGuard` | TorchScript and exported programs | The attributes that the graph has read |
| `SnapshotGuard` | A traced module | The Python objects that `observer` saw the trace read |
| `WholeGuard` | Programs from a cache or a pickle | All of the model, by one of the two above |

A tensor's elements are watched apart from these, by `writes`.
"""
