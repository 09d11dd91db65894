"""Where `TurntreeStore()` keeps its file."""

import pytest
from records import PARTITION, v1
from shiny.bookmark import _global
from shinychat.types import FileConversationStore

from turntree import _location
from turntree.shinychat import TurntreeStore


@pytest.fixture(autouse=True)
def app_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CONNECT_CONTENT_DATA_DIR", "")


async def check_adoption(root):
    record = v1("a")
    await FileConversationStore().put(PARTITION, record)
    assert list(root.glob("*/*/c_1/record.json"))
    assert await TurntreeStore().get(PARTITION, "c_1") == record
    assert (root / "history.turntree").stat().st_mode & 0o777 == 0o600


async def test_under_the_working_directory(tmp_path):
    await check_adoption(tmp_path / ".shinychat/conversations")


async def test_in_posit_connects_data_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("CONNECT_CONTENT_DATA_DIR", str(tmp_path / "data"))
    await check_adoption(tmp_path / "data/shinychat-conversations")


async def test_beside_the_hosts_bookmarks(tmp_path, monkeypatch):
    async def save(id):
        (tmp_path / "marks" / id).mkdir(parents=True)
        return tmp_path / "marks" / id

    async def restore(id):
        return (tmp_path / "marks" / id).resolve(strict=True)

    monkeypatch.setattr(_global, "_default_bookmark_save_dir_fn", save)
    monkeypatch.setattr(_global, "_default_bookmark_restore_dir_fn", restore)
    assert await TurntreeStore().list(PARTITION) == []
    await check_adoption(tmp_path / "marks/shinychat-conversations")


async def test_a_store_for_each_connection_opens_the_file_once(path, monkeypatch):
    opened, open_store = [], _location.Store
    monkeypatch.setattr(
        _location,
        "Store",
        lambda *given, **more: opened.append(given) or open_store(*given, **more),
    )
    for _ in range(5):
        assert await TurntreeStore(path).list(PARTITION) == []
    assert len(opened) == 1
