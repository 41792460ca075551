"""The child process that runs Graphviz. It is run by its path, so that it starts without loading the package.

Its argument is a format. It reads a DOT source, and writes the picture.
"""

import sys

if __name__ == "__main__":
    import pygraphviz

    graph = pygraphviz.AGraph(string=sys.stdin.buffer.read().decode())
    sys.stdout.buffer.write(graph.draw(format=sys.argv[1], prog="dot"))
