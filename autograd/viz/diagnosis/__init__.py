"""Finding what keeps a model from learning, in a graph of vertices."""
