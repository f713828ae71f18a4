"""tn's functions on PyTorch's tensors, as differentiable operations. They need the package `torch`."""

__all__: list[str] = []
