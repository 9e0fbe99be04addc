"""Every change that the plugin makes to fairseq itself, each with its reason.

They apply only to runs of our task: another architecture trains as fairseq would run it.
"""

import argparse

import torch

from pgn_fairseq.plugin.host import arguments, checkpoints


def install() -> None:
    # fairseq's legacy components put a Namespace in their checkpoints, which torch then refuses to load.
    torch.serialization.add_safe_globals([argparse.Namespace])
    arguments.install()
    checkpoints.install()
