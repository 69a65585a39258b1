"""Runs inside the hosts, from /usr/lib/lab/guest, on Python 3.9 or later: what a kernel and GPUs would do."""
