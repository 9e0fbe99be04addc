"""Starting several processes. fairseq's own set-up assumes GPUs, and on a CPU starts no worker."""

import os
from argparse import Namespace
from typing import Any

import torch

from pgn_fairseq.errors import PgnError


def distributed_defaults(args: Namespace, given: dict[str, Any]) -> dict[str, Any]:
    defaults: dict[str, Any] = {}
    if "LOCAL_RANK" in os.environ and int(os.environ.get("WORLD_SIZE", 1)) > 1:  # Started by torchrun.
        defaults = {
            "distributed_init_method": "env://",
            "distributed_world_size": int(os.environ["WORLD_SIZE"]),
            "distributed_rank": int(os.environ["RANK"]),
            "device_id": int(os.environ["LOCAL_RANK"]),
            "distributed_no_spawn": True,
        }
    under_torchrun = bool(defaults)
    if (under_torchrun or args.distributed_world_size > 1) and (args.cpu or not torch.cuda.is_available()):
        if not under_torchrun and not args.distributed_init_method:
            if "distributed_world_size" not in given:
                return {"distributed_world_size": 1}  # fairseq counts the GPUs even under --cpu.
            raise PgnError(
                "on a CPU, start several processes with: torchrun --standalone "
                f"--nproc-per-node {args.distributed_world_size} --no-python fairseq-train ..."
            )
        defaults |= {"distributed_backend": "gloo", "ddp_backend": "legacy_ddp", "distributed_no_spawn": True}
    # Otherwise rank 0 sends the checkpoint to the others as a pickle, which torch refuses to load.
    defaults["load_checkpoint_on_all_dp_ranks"] = True
    return {name: value for name, value in defaults.items() if name not in given}
