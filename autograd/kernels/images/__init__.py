"""Pooling, resizing and convolution of lines, images and volumes, whose channels lie last."""
