"""A PyTorch loop that knows nothing of idlescope, with a loader that is slow on purpose.

python -m idlescope examples/pytorch_training.py --workers 0
"""

import argparse
import time

import torch


class Waves(torch.utils.data.Dataset):  # type: ignore[misc]
    """Batches of noisy sine waves (label 0) and square waves (label 1)."""

    def __init__(self, delay: float) -> None:
        self.delay = delay

    def __len__(self) -> int:
        return 40

    def __getitem__(self, index: int) -> tuple[torch.Tensor, torch.Tensor]:
        time.sleep(self.delay)  # Stands for reading and decoding.
        labels = torch.randint(2, (64,))
        sines = torch.linspace(0, 25, 128).sin().expand(64, -1)
        return torch.where(labels[:, None] == 1, sines.sign(), sines) + torch.randn(
            64, 128
        ) / 3, labels


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--workers", type=int, default=0)
    parser.add_argument("--delay", type=float, default=0.02, help="seconds for each batch")
    options = parser.parse_args()

    device = "cuda" if torch.cuda.is_available() else "cpu"
    loader = torch.utils.data.DataLoader(
        Waves(options.delay), batch_size=None, num_workers=options.workers
    )
    model = torch.nn.Sequential(
        torch.nn.Linear(128, 64), torch.nn.ReLU(), torch.nn.Linear(64, 2)
    ).to(device)
    optimiser = torch.optim.SGD(model.parameters(), lr=0.05)
    for epoch in (1, 2):
        for inputs, labels in loader:
            loss = torch.nn.functional.cross_entropy(model(inputs.to(device)), labels.to(device))
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
        print(f"epoch {epoch}: loss {loss.item():.3f}")


if __name__ == "__main__":
    main()
