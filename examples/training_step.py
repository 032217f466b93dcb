"""Train a tiny network to enlarge volumes, with gradients through all three functions.

Run `python examples/training_step.py`. It needs the extra `torch`, and uses a GPU if PyTorch
sees one and CuPy is installed.
"""

from importlib.util import find_spec

import torch
from torch import nn

from resample_cli.torch import resize, upfirdn2d, upsample_nearest3d

BLUR = [0.25, 0.5, 0.25]
STEPS = 60


class Enlarger(nn.Module):
    """Cubic enlargement, plus a learned correction."""

    def __init__(self, channels: int = 8) -> None:
        super().__init__()
        self.encode = nn.Conv3d(1, channels, 3, padding=1)
        self.decode = nn.Conv3d(channels, 1, 3, padding=1)

    def forward(self, coarse: torch.Tensor) -> torch.Tensor:
        features = upsample_nearest3d(self.encode(coarse).tanh(), scale=2)
        features = upfirdn2d(features, BLUR, padding=1)  # softens the blocks in each plane
        return resize(coarse, scale=(2, 2, 2), method="cubic") + self.decode(features)


def main() -> None:
    torch.manual_seed(0)
    device = "cuda" if torch.cuda.is_available() and find_spec("cupy") else "cpu"
    print(f"training on {device}")
    model = Enlarger().to(device)
    optimiser = torch.optim.Adam(model.parameters(), lr=0.01)
    for step in range(STEPS + 1):
        # Smooth random volumes, and what a scanner of half the resolution would see of them.
        fine = resize(torch.randn(2, 1, 6, 6, 6, device=device), (16, 16, 16), method="spline")
        coarse = resize(fine, (8, 8, 8))
        loss = nn.functional.mse_loss(model(coarse), fine)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        if step % 20 == 0:
            print(f"step {step:2}  loss {loss.item():.4f}")


if __name__ == "__main__":
    main()
