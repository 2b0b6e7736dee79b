# Private. Runs on the node: standard library only, Python 2.7 and 3.6 or newer.
