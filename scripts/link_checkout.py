"""Make `--user-dir pgn_fairseq` find an editable install from any folder.

fairseq imports the plugin by name, but only if a folder of that name lies in the working directory or
beside fairseq. An empty folder there satisfies it, and Python passes over such a folder when a real
package comes later on sys.path. A symbolic link would do too, but `pip install .` would then write
through it, and `pip uninstall` would delete the checkout's own files.
"""

import sysconfig
from pathlib import Path

if __name__ == "__main__":
    packages = Path(sysconfig.get_path("platlib"))
    checkout = Path(__file__).resolve().parent.parent
    (packages / "pgn_fairseq").mkdir(exist_ok=True)
    (packages / "pgn_fairseq_checkout.pth").write_text(f"{checkout}\n", encoding="utf-8")
