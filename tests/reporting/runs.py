"""Small run folders for comparisons."""

import math

from collectors import Run


def record(folder, losses, params=None, error=None, metric="val_loss"):
    run = Run(folder, params, system=False)
    for loss in losses:
        for _ in run.iterate([0]):
            run.log({metric: loss})
    run.__exit__(None, error, None)
    return folder


def sweep(folder):
    common = {"epochs": 3, "model": {"kind": "mlp"}}
    record(folder / "slow", [3, 2.5, 2], {"lr": 1e-4, "act": "relu", **common})
    record(folder / "good", [3, 1, 1.2], {"lr": 1e-2, "act": "$$gelu$$ <b>", **common})
    record(folder / "fair", [3, 2, 1.5], {"lr": 1e-3, "act": "relu", **common})
    record(folder / "lucky", [0.1, 1e9, math.nan], {"lr": 1.0, "act": "relu", **common})
    record(folder / "crashed", [3], {"lr": 0.1, "act": "relu", **common}, ValueError("bad shape"))
    (folder / "garbled").mkdir()
    (folder / "garbled" / "logs.json").write_text("garbage")
    return folder
