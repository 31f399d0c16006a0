import hashlib
import os
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent

# Numba's cache misses edits to kernels in other files, so each state of the kernels gets its own.
sources = [text for path in sorted((ROOT / "src").rglob("*.py")) if b"runtime.jit" in (text := path.read_bytes())]
cache = ROOT / ".numba_cache" / hashlib.sha256(b"".join(sources)).hexdigest()[:12]
os.environ.setdefault("NUMBA_CACHE_DIR", str(cache))
os.environ["MPLBACKEND"] = "Agg"


@pytest.fixture(params=["exact", "thinned"])
def tolerance(request, monkeypatch):
    """Small models are solved exactly by default, so force them down the paths that large ones take too."""
    if request.param == "exact":
        return None
    monkeypatch.setattr("riskmdp.planning.budget.EXACT_EFFORT", 0)
    monkeypatch.setattr("riskmdp.planning.following._HISTORIES", 0)
    monkeypatch.setattr("riskmdp.planning.iteration._SMALL", 0)
    monkeypatch.setattr("riskmdp.planning.thresholds._SLIGHT_EFFORT", 0)
    return 0.3
