"""The file that marks a prepared or exported folder as ours, and holds the checksums of its other files."""

import json
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pgn_fairseq.errors import PgnError


@dataclass(frozen=True)
class FolderFormat:
    """One kind of folder. docs/formats.md describes the two."""

    name: str
    version: int  # The newest, which is the one that is written.
    manifest: str  # The name of its manifest.
    command: str  # The command that writes such a folder, and that command's flag for it.
    flag: str
    remedy: str  # What to do about a damaged one.

    def damaged(self, path: Path, fault: str) -> PgnError:
        return PgnError(f"{path} is damaged: {fault}. {self.remedy}")


@dataclass(frozen=True)
class Manifest:
    folder: Path
    format: FolderFormat
    version: int
    files: dict[str, int]  # The CRC-32 of each.
    details: dict[str, Any]  # What else this kind of folder stores here.

    @classmethod
    def read(cls, folder: Path, format: FolderFormat) -> "Manifest":
        path = folder / format.manifest
        try:
            details = json.loads(path.read_bytes())
        except FileNotFoundError:
            raise format.damaged(folder, f"{format.manifest} is missing") from None
        except (ValueError, RecursionError):
            raise format.damaged(folder, f"{format.manifest} is not valid JSON") from None
        if not isinstance(details, dict) or details.pop("format", None) != format.name:
            raise format.damaged(folder, f"{format.manifest} does not describe a {format.name}")
        version = details.pop("format_version", None)
        files = details.pop("files", None)
        if isinstance(version, int) and version > format.version:
            raise PgnError(
                f"{path} has format version {version}, and this release reads up to {format.version}. "
                "Upgrade pgn_fairseq."
            )
        if version not in range(1, format.version + 1) or not isinstance(files, dict):
            raise format.damaged(folder, f"{format.manifest} lacks its version or its list of files")
        return cls(folder, format, version, files, details)

    def verified(self, name: str) -> Path:
        """The path of a file of the folder. One that is not as it was written is refused."""
        path = self.folder / name
        if not path.is_file():
            raise self.format.damaged(self.folder, f"{name} is missing")
        if checksum(path) != self.files.get(name):
            raise self.format.damaged(self.folder, f"{name} has changed since it was written")
        return path


def write_manifest(folder: Path, format: FolderFormat, **details: Any) -> None:
    """Call this once all the other files are in the folder."""
    files = {file.name: checksum(file) for file in sorted(folder.iterdir())}
    content = {"format": format.name, "format_version": format.version, **details, "files": files}
    (folder / format.manifest).write_text(json.dumps(content, indent=2) + "\n", encoding="utf-8")


def is_intact(folder: Path, format: FolderFormat) -> bool:
    """Whether the folder has its manifest, and every file as that lists it."""
    try:
        manifest = Manifest.read(folder, format)
        for name in manifest.files:
            manifest.verified(name)
    except PgnError:
        return False
    return True


def checksum(path: Path) -> int:
    value = 0
    with path.open("rb") as file:
        while block := file.read(2**20):
            value = zlib.crc32(block, value)
    return value
