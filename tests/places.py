"""Where the tests' files lie."""

from pathlib import Path

ROOT = Path(__file__).parents[1]
FIXTURES = ROOT / "tests" / "fixtures"
CORPORA = ROOT.parent / "shared" / "data"  # Real corpora. Tests that need them skip where they are absent.
