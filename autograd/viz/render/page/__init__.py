"""The interactive page. `document` writes it; its script lays out whichever groups the reader opens."""
