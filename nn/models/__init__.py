"""Models, spelled like `torchvision.models`. `classifier` sizes one to a data set."""

from nn.models.detectors import FastRCNN, fast_rcnn, fast_rcnn_loss, sample_regions
from nn.models.generative import GAN, Autoencoder, autoencoder, conv_autoencoder, dcgan
from nn.models.inception import GoogLeNet, GoogLeNetOutputs, googlenet
from nn.models.pretrained import ResNet18_Weights, ResNet50_Weights
from nn.models.registry import CLASSIFIERS, classifier
from nn.models.resnet import ResNet, cifar_resnet, resnet18, resnet34, resnet50, resnet101, resnet152
from nn.models.segmentation import FCN, UNet, fcn, unet
from nn.models.small import cnn, lenet5, mlp
from nn.models.stacks import (
    VGG,
    AlexNet,
    alexnet,
    vgg11,
    vgg11_bn,
    vgg13,
    vgg13_bn,
    vgg16,
    vgg16_bn,
    vgg19,
    vgg19_bn,
)
from nn.models.translation import CycleGAN, ImagePool, cyclegan, patch_discriminator, residual_generator

__all__ = [
    "GAN", "Autoencoder", "autoencoder", "conv_autoencoder", "dcgan", "GoogLeNet", "GoogLeNetOutputs",
    "googlenet", "CLASSIFIERS", "classifier", "ResNet", "cifar_resnet", "resnet18", "resnet34", "resnet50",
    "resnet101", "resnet152", "FCN", "UNet", "fcn", "unet", "cnn", "lenet5", "mlp", "VGG", "AlexNet",
    "alexnet", "vgg11", "vgg11_bn", "vgg13", "vgg13_bn", "vgg16", "vgg16_bn", "vgg19", "vgg19_bn",
    "ResNet18_Weights", "ResNet50_Weights", "FastRCNN", "fast_rcnn", "fast_rcnn_loss", "sample_regions",
    "CycleGAN", "ImagePool", "cyclegan", "patch_discriminator", "residual_generator",
]  # fmt: skip
