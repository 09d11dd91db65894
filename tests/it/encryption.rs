//! Stores with a key.

use std::path::Path;
use std::process::Command;

use turntree::{EncryptionKey, Error, NewConversation, Partition, Store};

use crate::support::*;

const KEY: &str = "6b65792d6f6e651b1c1d1e1f808182838485868788898a8b8c8d8e8f90919293";
const OTHER_KEY: &str = "6b65792d74776f1b1c1d1e1f808182838485868788898a8b8c8d8e8f90919293";

/// A chat, an owner, an id, a title, a message and some metadata.
const SECRETS: [&str; 6] = [
    "harbour-chat",
    "ada@example.com",
    "c_spring_tides",
    "Qzjx wvkp title",
    "Xkcq jzvw message",
    "Vjqz label",
];

fn open(location: impl AsRef<Path>, key: Option<&str>) -> turntree::Result<Store> {
    Store::options().key(key.map(|key| key.parse::<EncryptionKey>().unwrap())).open(location)
}

fn sites() -> impl Iterator<Item = Site> {
    [Site::file()].into_iter().chain(Site::postgres())
}

fn image() -> Vec<u8> {
    Random(4).bytes(3000)
}

fn fill(store: &Store) {
    let [chat, owner, id, title, message, label] = SECRETS;
    let (owner, metadata) = (Partition::new(chat, owner), Some(json(serde_json::json!({"label": label}))));
    let new = NewConversation { title: title.into(), metadata, ..NewConversation::default() };
    store.create_with(&owner, id, &new).unwrap();
    store.append(&owner, id, &picture(message, &image())).unwrap();
}

/// How many of the secrets and the attachment these bytes have, as they are or in hex.
fn leaks(bytes: &[u8]) -> usize {
    let hex = |secret: &[u8]| secret.iter().map(|byte| format!("{byte:02x}")).collect::<String>();
    let has = |needle: &[u8]| memchr::memmem::find(bytes, needle).is_some();
    let image = image();
    let secrets = SECRETS.map(str::as_bytes).into_iter().chain([&image[100..116]]);
    secrets.filter(|secret| has(secret) || has(hex(secret).as_bytes())).count()
}

/// Every byte that the site's store has on disk, or that a dump of it has.
fn stored_bytes(site: &Site) -> Vec<u8> {
    let Some((server, schema)) = site.location.to_str().unwrap().split_once('?') else {
        return files(site.directory()).into_iter().flat_map(|(_, bytes)| bytes).collect();
    };
    let dump =
        Command::new("pg_dump").args([server, "-n", schema.rsplit('=').next().unwrap()]).output().unwrap();
    assert!(dump.status.success(), "{}", String::from_utf8_lossy(&dump.stderr));
    // Recent versions put a random word on the lines that start with a backslash.
    let lines = dump.stdout.split_inclusive(|&byte| byte == b'\n');
    lines
        .filter(|line| !line.ends_with(b"\n") || !line.windows(9).any(|word| word == b"restrict "))
        .flatten()
        .copied()
        .collect()
}

/// Runs the command in the site's directory, and gives its status and errors.
fn run(site: &Site, key: Option<&str>, line: &str) -> (i32, String) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_turntree"));
    command.env_remove("TURNTREE_KEY").envs(key.map(|key| ("TURNTREE_KEY", key)));
    let output = command.current_dir(site.directory()).args(line.split(' ')).output().unwrap();
    let errors = String::from_utf8(output.stderr).unwrap();
    assert!(!errors.contains(&KEY[20..]), "{errors}");
    (output.status.code().unwrap(), errors)
}

#[test]
fn no_file_backup_or_dump_shows_a_name_id_title_text_or_attachment() {
    let _running = SERVER.read();
    for (key, expected) in [(None, SECRETS.len() + 1), (Some(KEY), 0)] {
        for site in sites() {
            let (store, backup) = (open(&site.location, key).unwrap(), Site::file());
            fill(&store);
            assert_eq!(leaks(&stored_bytes(&site)), expected);
            store.compact().unwrap();
            store.backup(&backup.location).unwrap();
            assert_eq!([&site, &backup].map(|site| leaks(&stored_bytes(site))), [expected; 2]);
            let restored = open(&backup.location, key).unwrap();
            assert!(contents(&restored).unwrap() == contents(&store).unwrap());
            [restored, store].iter().for_each(assert_sound);
        }
    }
}

#[test]
fn a_wrong_missing_or_needless_key_has_its_own_error_and_changes_nothing() {
    let _running = SERVER.read();
    for (own, given, expected) in [
        (Some(KEY), Some(OTHER_KEY), "the key is not the one"),
        (Some(KEY), None, "is encrypted, and no key was given"),
        (None, Some(KEY), "is not encrypted"),
    ] {
        for site in sites() {
            fill(&open(&site.location, own).unwrap());
            let before = stored_bytes(&site);
            let error = open(&site.location, given).unwrap_err().to_string();
            assert!(error.contains(expected), "{error}");
            assert!(stored_bytes(&site) == before);
        }
    }
}

#[test]
fn a_store_of_format_1_is_plain() {
    let site = Site::file();
    std::fs::copy(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/format-1/store.redb"), &site.location)
        .unwrap();
    assert!(matches!(open(&site.location, Some(KEY)), Err(Error::NotEncrypted { .. })));
}

#[test]
fn a_plain_opener_cannot_write_once_a_key_has_claimed_the_empty_store() {
    let _running = SERVER.read();
    for site in sites() {
        let [plain, encrypted] = [None, Some(KEY)].map(|key| open(&site.location, key).unwrap());
        assert!(matches!(plain.create(&ada(), "c", "Tides"), Err(Error::MissingKey { .. })));
        assert_sound(&encrypted);
    }
}

#[test]
fn openers_that_race_to_create_a_store_agree_on_its_key() {
    let _running = SERVER.read();
    for site in sites() {
        let create = |id: &str| open(&site.location, Some(KEY)).unwrap().create(&ada(), id, "").unwrap();
        std::thread::scope(|scope| drop(["a", "b", "c", "d"].map(|id| scope.spawn(move || create(id)))));
        assert_eq!(ids(&open(&site.location, Some(KEY)).unwrap(), &ada()).len(), 4);
    }
}

#[test]
#[cfg(unix)]
fn an_open_store_never_writes_into_another_that_takes_its_place() {
    for (old, new) in
        [(None, Some(KEY)), (Some(KEY), None), (Some(KEY), Some(OTHER_KEY)), (Some(KEY), Some(KEY))]
    {
        let site = Site::file();
        let store = open(&site.location, old).unwrap();
        fill(&store);
        fill(&open(site.path("new"), new).unwrap());
        std::fs::rename(site.path("new"), &site.location).unwrap();
        assert!(store.create(&ada(), "c", "Tides").is_err());
        assert!(old.is_none() || store.list(&ada()).is_err());
        assert_sound(&open(&site.location, new).unwrap());
    }
}

#[test]
#[cfg(unix)]
fn a_store_that_is_removed_while_open_comes_back_encrypted() {
    let site = Site::file();
    let store = open(&site.location, Some(KEY)).unwrap();
    std::fs::remove_file(&site.location).unwrap();
    fill(&store);
    assert_eq!(leaks(&stored_bytes(&site)), 0);
    assert_eq!(contents(&open(&site.location, Some(KEY)).unwrap()).unwrap().len(), 1);
}

#[test]
fn a_key_is_32_bytes_or_64_digits_and_is_never_printed() {
    let site = Site::file();
    let bytes: Vec<u8> = (0..32).map(|at| u8::from_str_radix(&KEY[2 * at..][..2], 16).unwrap()).collect();
    fill(&open(&site.location, Some(KEY)).unwrap());
    for spelling in [bytes, format!("{KEY}\r\n").into(), KEY.to_uppercase().into()] {
        std::fs::write(site.path("key"), &spelling).unwrap();
        for key in [EncryptionKey::from_bytes(&spelling), EncryptionKey::from_file(site.path("key"))] {
            let options = Store::options().key(key.unwrap());
            assert!(format!("{options:?}").contains("Some(EncryptionKey { .. })"));
            assert!(options.open(&site.location).unwrap().is_encrypted());
        }
    }
    for text in
        ["", "correct horse battery staple 123", &KEY[1..], &format!("{KEY}0"), &KEY.replace('6', "g")]
    {
        std::fs::write(site.path("key"), text).unwrap();
        for key in [text.parse(), EncryptionKey::from_file(site.path("key"))] {
            assert!(key.unwrap_err().to_string().ends_with("`openssl rand -hex 32`"));
        }
    }
}

#[test]
fn copy_encrypts_and_changes_the_key_and_decrypts_only_when_told() {
    let site = Site::file();
    let plain = open(site.path("plain"), None).unwrap();
    fill(&plain);
    std::fs::write(site.path("key"), KEY).unwrap();
    std::fs::write(site.path("other-key"), OTHER_KEY).unwrap();
    for (key, line, target, its_key) in [
        (None, "copy plain first --target-key-file key", "first", Some(KEY)),
        (Some(KEY), "copy first same", "same", Some(KEY)),
        (
            Some(OTHER_KEY),
            "copy first other --key-file key --target-key-file other-key",
            "other",
            Some(OTHER_KEY),
        ),
        (Some(KEY), "copy first clear --decrypt", "clear", None),
    ] {
        assert_eq!(run(&site, key, line), (0, String::new()));
        assert!(contents(&open(site.path(target), its_key).unwrap()).unwrap() == contents(&plain).unwrap());
    }
    assert_eq!(run(&site, Some(KEY), "copy first clear").0, 6);
    let [encrypted, target] =
        [("first", Some(KEY)), ("empty", None)].map(|(name, key)| open(site.path(name), key).unwrap());
    assert!(matches!(encrypted.copy(&target, &plainly()), Err(Error::InvalidOperation { .. })));
    assert_eq!(contents(&target).unwrap().len(), 0);
}

#[test]
fn the_command_says_what_is_wrong_with_a_key_and_that_an_export_is_plain() {
    let site = Site::file();
    fill(&open(site.path("store"), Some(KEY)).unwrap());
    for (key, line, status, says) in [
        (None, "list store", 6, "TURNTREE_KEY"),
        (Some(OTHER_KEY), "verify store", 6, "not the one"),
        (Some(""), "import new -", 6, "openssl rand -hex 32"),
        (None, &format!("list store --key-file {KEY}"), 6, "names a file"),
        (None, &format!("list store --key={KEY}"), 2, "--key-file"),
        (Some(KEY), "export store out.jsonl", 0, "not encrypted"),
    ] {
        let (found, errors) = run(&site, key, line);
        assert!(found == status && errors.contains(says), "{line}: {found}, {errors}");
    }
    assert!(!site.path("new").exists());
}
