"""How `record-run` tells the Pythons below it to attach."""

import os
from collections.abc import Mapping

FOLDER_VARIABLE = "RUNFOLIO_ATTACH"


def attaching(folder: str, environment: Mapping[str, str]) -> dict[str, str]:
    """The environment in which each Python runs our `sitecustomize`, and records into the folder."""
    startup = os.path.join(os.path.dirname(os.path.abspath(__file__)), "startup")
    path = os.pathsep.join(filter(None, [startup, environment.get("PYTHONPATH")]))
    return {**environment, "PYTHONPATH": path, FOLDER_VARIABLE: os.path.realpath(folder)}
