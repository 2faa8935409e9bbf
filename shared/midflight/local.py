"""Where a cluster on this machine keeps its files, so that clients find it unaided."""

import os
from pathlib import Path

from platformdirs import user_data_path
from pydantic import BaseModel

DEFAULT_HOST = "127.0.0.1"
DEFAULT_PORT = 8700


class LocalCluster(BaseModel):
    """Written by `midflight up` while it runs, readable by its user only."""

    url: str
    token: str


def data_dir() -> Path:
    chosen = os.environ.get("MIDFLIGHT_DATA_DIR")
    return Path(chosen).expanduser() if chosen else user_data_path("midflight")


def local_cluster_file(folder: Path) -> Path:
    return folder / "local.json"
