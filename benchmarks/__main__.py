"""The main table: `python -m benchmarks`. Other files here are run by name."""

import subprocess
import sys

for name in ("learning", "mixing", "peer", "gpu"):
    print(f"\n## {name}\n", flush=True)
    subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], check=True)
