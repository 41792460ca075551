"""Train a variational autoencoder on Fashion-MNIST, and write samples from it to vae.png."""

import argparse

import numbagrad as torch
from numbagrad import datasets, nn, transforms
from numbagrad.nn import functional as F
from numbagrad.utils import save_image

LATENT = 16


class VariationalAutoencoder(nn.Module):
    """Encodes an image as a normal distribution, and decodes a draw from it."""

    def __init__(self):
        super().__init__()
        self.encoder = nn.Sequential(nn.Flatten(), nn.Linear(784, 256), nn.ReLU(), nn.Linear(256, 2 * LATENT))
        self.decoder = nn.Sequential(
            nn.Linear(LATENT, 256), nn.ReLU(), nn.Linear(256, 784), nn.Sigmoid(), nn.Unflatten(1, (1, 28, 28))
        )

    def forward(self, images):
        """Minus the evidence lower bound, in nats per image."""
        mean, log_variance = self.encoder(images).chunk(2, dim=-1)
        code = mean + torch.randn_like(mean) * torch.exp(log_variance / 2)
        reconstruction = F.binary_cross_entropy(self.decoder(code), images, reduction="sum")
        divergence = torch.sum(mean.pow(2) + log_variance.exp() - log_variance - 1) / 2
        return (reconstruction + divergence) / images.shape[0]


def batches(args, train):
    """A loader of the training or the test images."""
    images = datasets.FashionMNIST(args.data, train=train, download=True, transform=transforms.ToTensor())
    images = torch.utils.data.Subset(images, range(min(args.limit, len(images))))
    return torch.utils.data.DataLoader(images, batch_size=50, shuffle=train)


def main():
    """Train, sample and test."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", default="data")
    parser.add_argument("--epochs", type=int, default=5)
    parser.add_argument("--limit", type=int, default=60000, help="use only this many images of each part")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()

    torch.manual_seed(args.seed)
    model = VariationalAutoencoder()
    optimizer = torch.optim.Adam(model.parameters(), lr=2e-3)
    train_loader, test_loader = batches(args, True), batches(args, False)
    for epoch in range(args.epochs):
        for images, _ in train_loader:
            loss = model(images)
            optimizer.zero_grad(set_to_none=True)
            loss.backward()
            optimizer.step()
        print(f"epoch {epoch + 1}: last batch {loss:.1f}")

    with torch.no_grad():
        save_image(model.decoder(torch.randn(64, LATENT)).cpu(), "vae.png")
        print(f"test loss: {torch.stack([model(images) for images, _ in test_loader]).mean().item():.2f}")


if __name__ == "__main__":
    main()
