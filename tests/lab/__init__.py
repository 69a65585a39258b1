"""Test hosts with simulated GPUs, and a signed mirror that stands in for the vendors. See docs/testing.md."""

from .host import Host
from .lab import Lab
from .system import LabError

__all__ = ["Host", "Lab", "LabError"]
