"""The PyTorch frontend.

`capture` gets a graph that is valid for a call, `importers` read TorchScript and FX into the one
`ir`, `interpret` functionalizes and converts that, and `call` carries a call's values in and out.
"""
