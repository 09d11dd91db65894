import os

import pytest
from shinychat.types import ConversationPartition

import turntree
from turntree import AsyncStore, EncryptionError, Store
from turntree.shinychat import TurntreeStore

P = ("chat", "ada@example.com")
KEY, OTHER_KEY = bytes(range(100, 132)), bytes(range(200, 232))


def titles(location, key):
    with Store(location, key=key) as store:
        return [entry["title"] for entry in store.list(P)]


@pytest.fixture
def encrypted(location):
    with Store(location, key=KEY) as store:
        store.create(P, "c", title="Tides")
        yield store


async def test_every_class_takes_a_key_as_bytes_or_digits(location, encrypted):
    for key in (KEY, bytearray(KEY), KEY.hex(), f"{KEY.hex()}\n".encode()):
        assert titles(location, key) == ["Tides"]
        async with AsyncStore(location, key=key) as store:
            assert len(await store.list(P)) == 1
    await TurntreeStore(location, key=KEY).delete(ConversationPartition(*P), "c")
    assert encrypted.list(P) == []


@pytest.mark.parametrize(("key", "says"), [(None, "no key was given"), (OTHER_KEY, "not the one")])
async def test_a_store_that_is_open_lends_its_key_to_no_other(location, encrypted, key, says):
    partition, right = ConversationPartition(*P), TurntreeStore(location, key=KEY)
    await right.list(partition)
    with pytest.raises(EncryptionError, match=says):
        Store(location, key=key)
    with pytest.raises(EncryptionError, match=says):
        await AsyncStore(location, key=key).list(P)
    with pytest.raises(EncryptionError, match=says):
        await TurntreeStore(location, key=key).list(partition)


@pytest.mark.parametrize("open", [Store, AsyncStore, TurntreeStore])
def test_a_passphrase_is_refused_at_once_and_not_repeated(path, open):
    for key in ("", b"", "correct horse battery staple 123", "horse\ud800"):
        with pytest.raises(EncryptionError, match="openssl rand -hex 32") as raised:
            open(path, key=key)
        assert "horse" not in repr(raised.value)
    with pytest.raises(TypeError, match="str or bytes"):
        open(path, key=32)
    assert not path.exists()


def test_copy_keeps_the_key_unless_told_otherwise(encrypted, tmp_path):
    for name, arguments, key in [
        ("same", {}, KEY),
        ("other", {"key": OTHER_KEY}, OTHER_KEY),
        ("plain", {"decrypt": True}, None),
    ]:
        encrypted.copy(tmp_path / name, **arguments)
        assert titles(tmp_path / name, key) == ["Tides"]
    with Store(tmp_path / "open") as plain:
        with pytest.raises(turntree.InvalidOperationError, match="target is not"):
            encrypted.copy(plain)
        with pytest.raises(ValueError, match="has its own"):
            encrypted.copy(plain, key=KEY, decrypt=False)
        assert plain.list(P) == []
        assert encrypted.copy(plain, decrypt=True)["added"] == 1


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_writes_beside_its_parent(encrypted):
    if (child := os.fork()) == 0:
        try:
            encrypted.append(P, "c", "From the child", ["Yes."])
        finally:
            os._exit(0)
    encrypted.append(P, "c", "From the parent", ["Yes."])
    os.waitpid(child, 0)
    assert len(encrypted.transcript(P, "c")) == 4
    assert encrypted.verify()["damage"] == []
