"""Train a DCGAN on Fashion-MNIST, and write samples from it to dcgan.png."""

import argparse

import numbagrad.backends.cudnn as cudnn
import numbagrad.datasets as dset
import numbagrad.transforms as T

import numbagrad as torch
import numbagrad.nn as nn
import numbagrad.optim as optim
import numbagrad.utils as vutils
import numbagrad.utils.data

NOISE = 32


def make_generator(width):
    """From (NOISE, 1, 1) to a 28x28 image."""
    return nn.Sequential(
        nn.ConvTranspose2d(NOISE, 2 * width, 7, bias=False),
        nn.BatchNorm2d(2 * width),
        nn.ReLU(True),
        nn.ConvTranspose2d(2 * width, width, 4, stride=2, padding=1, bias=False),
        nn.BatchNorm2d(width),
        nn.ReLU(True),
        nn.ConvTranspose2d(width, 1, 4, stride=2, padding=1),
        nn.Tanh(),
    )


def make_discriminator(width):
    """From an image to the probability that it is real."""
    return nn.Sequential(
        nn.Conv2d(1, width, 4, stride=2, padding=1),
        nn.LeakyReLU(0.2, inplace=True),
        nn.Conv2d(width, 2 * width, 4, stride=2, padding=1, bias=False),
        nn.BatchNorm2d(2 * width),
        nn.LeakyReLU(0.2, inplace=True),
        nn.Conv2d(2 * width, 1, 7),
        nn.Sigmoid(),
        nn.Flatten(0),
    )


def start_small(layer):
    """The DCGAN paper's initialisation."""
    if "Conv" in layer.__class__.__name__:
        layer.weight.data.normal_(0.0, 0.02)
    elif isinstance(layer, nn.BatchNorm2d):
        nn.init.normal_(layer.weight.data, 1.0, 0.02)
        nn.init.constant_(layer.bias.data, 0)


def main():
    """Train, and compare samples with real images."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", default="data")
    parser.add_argument("--epochs", type=int, default=2)
    parser.add_argument("--limit", type=int, default=60000, help="use only this many images")
    parser.add_argument("--width", type=int, default=32)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()

    torch.manual_seed(args.seed)
    torch.cuda.manual_seed_all(args.seed)
    cudnn.benchmark = True
    device = "mps" if torch.backends.mps.is_available() else "cpu"

    prepare = T.Compose([T.Resize(28), T.CenterCrop(28), T.ToTensor(), T.Normalize([0.5], [0.5])])
    images = dset.FashionMNIST(root=args.data, download=True, transform=prepare)
    images = torch.utils.data.Subset(images, range(min(args.limit, len(images))))
    loader = torch.utils.data.DataLoader(images, batch_size=32, shuffle=True, drop_last=True)

    generator = make_generator(args.width).apply(start_small).to(device)
    discriminator = make_discriminator(args.width).apply(start_small).to(device)
    generator_optimizer = optim.Adam(generator.parameters(), lr=1e-3, betas=(0.5, 0.999))
    discriminator_optimizer = optim.Adam(discriminator.parameters(), lr=1e-3, betas=(0.5, 0.999))
    criterion = nn.BCELoss()

    for epoch in range(args.epochs):
        for real, _ in loader:
            target = torch.full((real.size(0),), 1.0, dtype=torch.float, device=device)
            fake = generator(torch.randn(real.size(0), NOISE, 1, 1, device=device))

            discriminator.zero_grad()
            criterion(discriminator(real.to(device)), target).backward()
            criterion(discriminator(fake.detach()), target.fill_(0)).backward()
            discriminator_optimizer.step()

            generator.zero_grad()
            verdict = discriminator(fake)
            criterion(verdict, target.fill_(1)).backward()
            generator_optimizer.step()
        print(f"epoch {epoch + 1}: the discriminator gives fakes {verdict.mean().item():.3f}")

    with torch.no_grad():
        fake = generator(torch.randn(500, NOISE, 1, 1, device=device)).cpu()
    vutils.save_image(fake[:64], "dcgan.png", normalize=True)
    real = torch.stack([images[i][0] for i in range(min(500, len(images)))])
    gap = (fake.mean(0) - real.mean(0)).abs().mean() + (fake.std(0) - real.std(0)).abs().mean()
    print(f"gap between real and fake pixels, in mean plus deviation: {gap.item():.4f}")


if __name__ == "__main__":
    main()
