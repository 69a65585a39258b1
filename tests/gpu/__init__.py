"""`make test-gpu`: the collection on this machine's real GPUs. It needs Python 3.9 and its standard library."""
