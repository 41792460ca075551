"""Matrix products, and the register tile that convolution shares with them."""
