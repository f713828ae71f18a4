"""A tensor-train layer in PyTorch, trained to imitate a linear map that it sees only through samples.

The layer stands for a matrix of 256 x 256 entries with 1,344 parameters. One einsum applies it to a batch,
so autograd records one operation, and one reverse pass gives the gradients of all four cores.
Run it as `python tensor_train.py`. It needs PyTorch.
"""

from typing import NamedTuple

import torch

import tn.torch

EXTENT = 4
FEATURES = EXTENT**4


class Outcome(NamedTuple):
    """The relative error on samples that training never saw, before and after it."""

    first_error: float
    last_error: float


class TensorTrainLinear(torch.nn.Module):
    """A linear map whose matrix is a chain of four cores, each with one input and one output index."""

    def __init__(self, bond: int) -> None:
        super().__init__()
        ends, middle = (EXTENT, EXTENT, bond), (EXTENT, EXTENT, bond, bond)
        # With this scale, the output is about as large as the input.
        scale = (EXTENT**4 * bond**3) ** (-1 / 8)
        self.cores = torch.nn.ParameterList(
            scale * torch.randn(shape) for shape in (ends, middle, middle, ends)
        )

    def forward(self, batch: torch.Tensor) -> torch.Tensor:
        folded = batch.reshape(-1, EXTENT, EXTENT, EXTENT, EXTENT)
        result = tn.torch.einsum("nabcd,aix,bjxy,ckyz,dlz->nijkl", folded, *self.cores)
        return result.reshape(-1, FEATURES)


def target_matrix() -> torch.Tensor:
    """A smoothing filter. It decays exponentially from the diagonal, so a bond of 3 holds it exactly."""
    positions = torch.arange(FEATURES)
    return 0.3 * torch.exp(-(positions[:, None] - positions).abs() / 10)


def main(bond: int = 6, steps: int = 300) -> Outcome:
    torch.manual_seed(0)
    target = target_matrix()
    layer = TensorTrainLinear(bond)
    print(f"{sum(core.numel() for core in layer.cores)} parameters for {target.numel()} entries")

    held_out = torch.randn(512, FEATURES)

    @torch.no_grad()
    def error() -> float:
        return float((layer(held_out) - held_out @ target).norm() / (held_out @ target).norm())

    first_error = error()
    optimizer = torch.optim.Adam(layer.parameters(), lr=0.03)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps)
    for step in range(1, steps + 1):
        batch = torch.randn(32, FEATURES)
        loss = torch.nn.functional.mse_loss(layer(batch), batch @ target)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()
        if step % 50 == 0:
            print(f"step {step}: relative error {error():.4f}")

    outcome = Outcome(first_error, error())
    if outcome.last_error > 0.05:
        raise RuntimeError(f"the layer has not learned the map: its error is {outcome.last_error:.3f}")
    return outcome


if __name__ == "__main__":
    main()
