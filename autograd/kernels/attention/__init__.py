"""Attention, a block of scores at a time, so that its memory is linear in the length."""
