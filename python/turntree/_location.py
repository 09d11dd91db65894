"""Where a `TurntreeStore` keeps its file. Everything here may touch the disk."""

import asyncio
import logging
from collections import deque
from pathlib import Path
from weakref import WeakValueDictionary

from ._turntree import Key, Store, default_location

logger = logging.getLogger("turntree")

_open: WeakValueDictionary[tuple[str, str | None, float, Key | None], Store] = WeakValueDictionary()

# An app that makes a store for each connection has none between visitors, and should not pay for
# opening the file again.
_lately_used: deque[Store] = deque(maxlen=4)


def open_store(
    location: str | None, legacy_dir: str | None, timeout: float, key: Key | None = None
) -> Store:
    if location is None:
        file = default_location(_bookmark_dir)
        location, legacy_dir = str(file), legacy_dir or str(file.parent)
    arguments = (location, legacy_dir, timeout, key)
    store = _open.get(arguments)
    if store is None:
        store = _open.setdefault(arguments, Store(location, legacy_dir, timeout=timeout, key=key))
        _lately_used.append(store)
    return store


def _bookmark_dir(id: str) -> Path | None:
    # Shiny has public setters for a host's bookmark functions, but no public getters.
    from shiny.bookmark._global import get_bookmark_restore_dir_fn, get_bookmark_save_dir_fn
    from shiny.types import MISSING

    save, restore = get_bookmark_save_dir_fn(MISSING), get_bookmark_restore_dir_fn(MISSING)
    if save is None:
        return None

    async def ask() -> Path | None:
        # Posit Connect's `restore` fails until the directory exists, and its `save` from then on.
        # Another worker may create it between the two.
        failure = None
        for function in filter(None, (restore, save, restore)):
            try:
                return Path(await function(id))
            except Exception as error:
                failure = error if function is save else failure
        logger.warning(
            "The host's bookmark directory is unusable (%s), so history is kept in the app's "
            "directory, which a redeployment may replace",
            failure,
        )
        return None

    return asyncio.run(ask())
