"""Benchmarks. docs/performance.md describes them."""

import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
COLLECTIONS = ROOT / "build/collections"
sys.path.insert(0, str(COLLECTIONS))
