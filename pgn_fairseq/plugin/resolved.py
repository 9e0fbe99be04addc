"""What the flags come to. `resolving.py` works it out once, and the task and the generator read it."""

import base64
import json
from dataclasses import asdict, dataclass

from pgn_fairseq.settings.network import NetworkConfig
from pgn_fairseq.settings.search import SearchSettings


@dataclass(frozen=True)
class Resolved:
    # In training:
    network: NetworkConfig | None = None
    is_paper: bool = False
    resumed_from: str | None = None  # A checkpoint's path.
    # In decoding, the checkpoint's settings with the user's applied:
    search: SearchSettings | None = None

    def packed(self) -> str:
        """Only text reaches a task in every process, and hydra would expand a "${...}" in a plain one."""
        return base64.b64encode(json.dumps(asdict(self)).encode()).decode()

    @classmethod
    def unpacked(cls, packed: str | None) -> "Resolved":
        values = json.loads(base64.b64decode(packed)) if packed else {}
        network, search = values.pop("network", None), values.pop("search", None)
        return cls(
            network and NetworkConfig(**network), search=search and SearchSettings.of(search), **values
        )
