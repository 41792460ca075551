"""Charts, which matplotlib draws."""
