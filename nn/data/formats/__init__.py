"""One reader for each way that labelled images are stored. Each returns class names and named parts."""
