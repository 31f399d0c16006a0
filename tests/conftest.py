import hashlib
import os
from pathlib import Path

ROOT = Path(__file__).parent.parent

# Numba's cache misses edits to kernels in other files, so each state of the kernels gets its own.
sources = [text for path in sorted((ROOT / "src").rglob("*.py")) if b"runtime.jit" in (text := path.read_bytes())]
cache = ROOT / ".numba_cache" / hashlib.sha256(b"".join(sources)).hexdigest()[:12]
os.environ.setdefault("NUMBA_CACHE_DIR", str(cache))
os.environ["MPLBACKEND"] = "Agg"
