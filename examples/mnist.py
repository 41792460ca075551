"""Train a convolutional classifier on MNIST, or on Fashion-MNIST with --fashion."""

import argparse

import numbagrad as torch
import numbagrad.nn as nn
import numbagrad.nn.functional as F
import numbagrad.optim as optim
from numbagrad import datasets, transforms
from numbagrad.optim.lr_scheduler import StepLR
from numbagrad.utils.data import DataLoader, Subset


class Classifier(nn.Module):
    """Two convolutions and two linear layers, giving log-probabilities."""

    def __init__(self):
        super().__init__()
        self.conv1 = nn.Conv2d(1, 16, kernel_size=3)
        self.conv2 = nn.Conv2d(16, 32, kernel_size=3)
        self.drop = nn.Dropout2d(0.1)
        self.hidden = nn.Linear(32 * 5 * 5, 64)
        self.out = nn.Linear(64, 10)

    def forward(self, x):
        x = F.max_pool2d(F.relu(self.conv1(x)), 2)
        x = F.max_pool2d(F.relu(self.drop(self.conv2(x))), 2)
        x = F.relu(self.hidden(x.view(x.size(0), -1)))
        return F.log_softmax(self.out(x), dim=1)


@torch.no_grad()
def accuracy(model, loader, device):
    """The share of images that the model classifies rightly."""
    model.eval()
    right = 0
    for images, labels in loader:
        _, guesses = torch.max(model(images.to(device)), 1)
        right += (guesses == labels.to(device)).sum().item()
    return right / len(loader.dataset)


def main():
    """Train, save, reload and test."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", default="data")
    parser.add_argument("--fashion", action="store_true")
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--limit", type=int, default=60000, help="use only this many images of each part")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()

    torch.manual_seed(args.seed)
    torch.backends.cudnn.benchmark = True
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")

    source = datasets.FashionMNIST if args.fashion else datasets.MNIST
    prepare = transforms.Compose([transforms.ToTensor(), transforms.Normalize((0.2,), (0.33,))])
    parts = [source(args.data, train=train, download=True, transform=prepare) for train in (True, False)]
    train_set, test_set = (Subset(part, range(min(args.limit, len(part)))) for part in parts)
    train_loader = DataLoader(train_set, batch_size=64, shuffle=True, pin_memory=device.type == "cuda")
    test_loader = DataLoader(test_set, batch_size=500)

    model = Classifier().to(device)
    optimizer = optim.Adam(model.parameters(), lr=3e-3)
    scheduler = StepLR(optimizer, step_size=1, gamma=0.6)
    for epoch in range(1, args.epochs + 1):
        model.train()
        total = 0.0
        for images, labels in train_loader:
            optimizer.zero_grad()
            loss = F.nll_loss(model(images.to(device)), labels.to(device))
            loss.backward()
            optimizer.step()
            total += loss.item() * len(images)
        scheduler.step()
        print(f"epoch {epoch}: loss {total / len(train_set):.4f}")

    torch.save(model.state_dict(), "mnist.pt")
    restored = Classifier()
    restored.load_state_dict(torch.load("mnist.pt", map_location=device, weights_only=True))
    print(f"test accuracy: {accuracy(restored.to(device), test_loader, device):.4f}")


if __name__ == "__main__":
    main()
