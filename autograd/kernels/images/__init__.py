"""Pooling and resampling of channels-last images."""
