"""Linear layers and convolutions whose weight stays the same from call to call, as in compiled inference."""
