"""Checked downloads."""

from pathlib import Path


def download(url: str, md5: str, folder: str) -> Path:
    """The file in this folder of the user's cache. It is fetched unless it is there and intact."""
    import pooch

    name, path = url.rpartition("/")[2], pooch.os_cache("numopt") / folder
    return Path(pooch.retrieve(url, f"md5:{md5}", name, path, progressbar=True))
