"""The child process that runs Graphviz. It is run by its path, so that it starts without loading the package.

It reads a format and a JSON list of DOT sources, and writes a JSON list of the results in Base64.
"""

import base64
import json
import sys

if __name__ == "__main__":
    import pygraphviz

    results = [
        pygraphviz.AGraph(string=source).draw(format=sys.argv[1], prog="dot")
        for source in json.load(sys.stdin)
    ]
    json.dump([base64.b64encode(result).decode() for result in results], sys.stdout)
