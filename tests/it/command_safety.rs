//! A command that fails or is mistyped changes nothing, and says what is true.

use std::fs;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use serde_json::json;
use turntree::{Error, Json, NewExchange, Partition, TransferOptions};

use crate::command::{ask, run};
use crate::history::history;
use crate::support::*;

fn site_with_one_conversation() -> Site {
    let site = Site::file();
    put(&site.open(), &v1("c", &["a"]));
    site
}

fn names(directory: &Path) -> Vec<PathBuf> {
    let mut names: Vec<_> =
        directory.read_dir().unwrap().map(|entry| entry.unwrap().file_name().into()).collect();
    names.sort();
    names
}

#[test]
fn a_command_that_fails_leaves_its_target_as_it_was() {
    let site = site_with_one_conversation();
    ask(&site, "export good.jsonl --json");
    let before = (names(site.directory()), fs::read(site.path("good.jsonl")).unwrap());
    for (line, status) in [
        ("export good.jsonl --force --scope typo", 3),
        ("export good.jsonl --force --id typo", 3),
        ("export new/out.jsonl --scope typo", 3),
        ("export out --chat-id typo", 3),
        ("copy other --scope typo", 3),
        ("export out.json", 6),
        ("export out.csv", 6),
        ("export out.jsonl.gz", 6),
        ("prune --max-size 2 --yes", 2),
        ("prune --max-partition-size 2 --yes", 2),
    ] {
        assert_eq!(run(&site, line).0, status, "{line}");
        assert_eq!((names(site.directory()), fs::read(site.path("good.jsonl")).unwrap()), before, "{line}");
    }
    assert_eq!(ids(&site.open(), &ada()), ["c"]);
    for directory in ["out.old/", "out.2027-01-05"] {
        assert_eq!(ask(&site, &format!("export {directory} --json"))["added"], 1);
        assert!(site.path(directory).is_dir());
    }
}

#[test]
fn an_import_that_takes_nothing_in_creates_no_store() {
    let site = Site::file();
    fs::write(site.path("bad.jsonl"), "{}\n{}\n").unwrap();
    assert_eq!(run(&site, "import bad.jsonl").0, 1);
    let mistyped = turntree(&[&"import", &site.location, &sample_history(), &"--scope", &"typo"]);
    assert_eq!(mistyped.status.code(), Some(3));
    assert_eq!(names(site.directory()), [Path::new("bad.jsonl")]);
}

#[test]
fn an_export_never_overwrites_a_store() {
    let site = site_with_one_conversation();
    let (store, path) = (site.open(), site.path("backup.jsonl"));
    store.backup(&path).unwrap();
    let refusal = store.export(&path, None, &forced()).unwrap_err();
    assert!(refusal.to_string().contains("is a store"), "{refusal}");
    assert_eq!(ids(&options().open(&path).unwrap(), &ada()), ids(&store, &ada()));
}

#[test]
fn an_export_that_is_stopped_leaves_nothing() {
    let (site, out) = (site_with_one_conversation(), Site::file());
    let options =
        TransferOptions { progress: Some(&|_, _| ControlFlow::Break(())), ..TransferOptions::default() };
    for name in ["new/history", "new/out.jsonl"] {
        assert!(matches!(site.open().export(out.path(name), None, &options), Err(Error::Interrupted)));
    }
    assert!(names(out.directory()).is_empty());
}

#[test]
fn a_foreign_record_is_never_an_empty_success() {
    let (site, at) = (site_with_one_conversation(), "2026-01-01T00:00:00Z");
    let message = json!({"role": "user", "content": "Tide?"});
    let import = |more: serde_json::Value| {
        let mut record = json!({"id": "foreign", "title": "t", "created_at": at, "updated_at": at});
        record.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        fs::write(site.path("chats.json"), json!([record]).to_string()).unwrap();
        run(&site, "import chats.json")
    };
    for (key, more) in [
        ("messages", json!({"messages": [{"role": "user", "words": "Tide?"}]})),
        ("messages", json!({"schema_version": 1, "nodes": {}, "messages": [message]})),
        ("mapping", json!({"mapping": {"a": {"said": message}}})),
        ("chat", json!({"chat": {"log": [message]}})),
    ] {
        let (status, _, errors) = import(more);
        assert!(status == 1 && errors.contains(key), "{key}: {errors}");
    }
    assert_eq!(run(&site, "get foreign").0, 3);
    assert_eq!(import(json!({"messages": []})).0, 0);
}

#[test]
fn the_deepest_record_can_be_exported_and_imported() {
    let (site, nested) = (Site::file(), |depth: usize| "[".repeat(depth) + &"]".repeat(depth));
    let store = site.open();
    store.create(&ada(), "c", "Deep").unwrap();
    let is_accepted = |&depth: &usize| {
        let turns = Json::parse(&format!(r#"[{{"v":{}}}]"#, nested(depth))).unwrap();
        store.append(&ada(), "c", &NewExchange { turns: Some(turns), ..exchange("q") }).is_ok()
    };
    assert!((500..510).rev().find(is_accepted).unwrap() < 509);
    for name in ["out.jsonl", "out"] {
        assert_eq!(store.export(site.path(name), None, &forced()).unwrap().added, 1);
    }
    let line = fs::read_to_string(site.path("out.jsonl")).unwrap();
    fs::write(site.path("list.json"), format!("[{line}]")).unwrap();
    for name in ["out.jsonl", "out", "list.json"] {
        let other = Site::file();
        assert_eq!(other.open().import(&[site.path(name)], &forced()).unwrap().notes, [], "{name}");
        assert_eq!(other.open().turns(&ada(), "c", None).unwrap(), store.turns(&ada(), "c", None).unwrap());
    }
    fs::write(site.path("deeper.jsonl"), line.replace(&nested(400), &nested(401))).unwrap();
    assert_eq!(store.import(&[site.path("deeper.jsonl")], &forced()).unwrap().failed, 1);
}

/// A store in a history directory, as `TurntreeStore()` makes it.
fn adopting(ids: &[&str]) -> Site {
    let mut site = Site::file();
    site.location = history(&site, ids.iter().map(|id| v1(id, &["a"]))).join("history.turntree");
    drop(site.open());
    site
}

#[test]
fn stats_backup_and_the_library_agree_on_history_that_is_not_imported() {
    let site = adopting(&["a", "b", "c"]);
    let store = options().open(&site.location).unwrap();
    assert_eq!((ids(&store, &ada()).len(), ask(&site, "list --json").as_array().unwrap().len()), (3, 3));
    store.rename(&ada(), "a", "Moved in").unwrap();
    store.delete(&ada(), "b").unwrap();
    let stats = ask(&site, "stats --json");
    assert_eq!((&stats["conversations"], &stats["legacy_conversations"]), (&json!(1), &json!(1)));
    assert!(run(&site, "stats").1.contains("Not imported   1 more"));
    assert!(run(&site, "backup first").2.contains("lacks 1 conversation "));

    assert_eq!(ask(&site, "import history --json")["added"], 1);
    assert_eq!(store.stats().unwrap().legacy_conversations, 0);
    assert_eq!(ask(&site, "backup second --json")["legacy_conversations"], 0);
}

#[test]
fn delete_and_prune_name_the_folders_that_still_hold_the_text() {
    let site = adopting(&["a", "b", "c"]);
    let [owner] = &site.open().legacy_folders(&ada(), None).unwrap()[..] else { panic!("one folder") };
    assert_eq!(names(owner), ["a", "b", "c"].map(PathBuf::from));
    assert!(site.open().legacy_folders(&ada(), Some("..")).unwrap().is_empty());
    assert!(run(&site, "delete a").1.ends_with(&format!("remove:\n  {}\n", owner.join("a").display())));
    assert_eq!(
        ask(&site, "delete --scope ada@example.com --dry-run --json")["legacy_folders"],
        json!([owner])
    );
    fs::remove_dir_all(owner.join("b")).unwrap();
    put(&site.open(), &v1("only-stored", &["a"]));
    let pruned = ask(&site, "prune --max-size 0 --yes --json");
    assert_eq!((&pruned["deleted"], &pruned["legacy_folders"]), (&json!(2), &json!([owner.join("c")])));
}

#[test]
fn the_folders_of_a_moved_conversation_are_named_under_its_former_owner() {
    let site = adopting(&["a", "b", "c", "d"]);
    let (store, bob, eve) = (site.open(), Partition::new("chat", "bob"), Partition::new("chat", "eve"));
    let owner = store.legacy_folders(&ada(), None).unwrap().remove(0);
    let folders = |ids: &[&str]| json!(ids.iter().map(|id| owner.join(id)).collect::<Vec<_>>());
    for id in ["a", "b", "c"] {
        store.move_to(&ada(), &bob, Some(id)).unwrap();
    }
    // Ada still has hers, so its folder is not that of Eve's conversation.
    store.create(&eve, "d", "Another").unwrap();
    assert_eq!(ask(&site, "delete d --scope eve --json")["legacy_folders"], json!([]));
    assert_eq!(json!(store.legacy_folders(&eve, Some("a")).unwrap()), json!([]));

    assert_eq!(ask(&site, "delete a --json")["legacy_folders"], folders(&["a"]));
    let pruned = ask(&site, "prune --scope bob --max-size 0 --dry-run --json");
    assert_eq!(pruned["legacy_folders"], folders(&["b", "c"]));
    assert_eq!(ask(&site, "delete --chat-id chat --dry-run --json")["legacy_folders"], json!([owner]));
    assert_eq!(ask(&site, "delete --scope bob --yes --json")["legacy_folders"], folders(&["a", "b", "c"]));
    assert_eq!(json!(store.legacy_folders(&bob, Some("b")).unwrap()), folders(&["b"]));
    let (status, out, _) = run(&site, "delete --scope bob --yes");
    assert!(status == 3 && out.ends_with(&format!("  {}\n", owner.join("c").display())), "{out}");
}

#[test]
fn delete_names_the_folders_of_what_the_app_has_already_deleted() {
    let site = adopting(&["a", "b"]);
    let owner = site.open().legacy_folders(&ada(), None).unwrap().remove(0);
    assert_eq!(site.open().delete_partition(&ada()).unwrap(), 2);
    for (line, folder) in [("delete a", owner.join("a")), ("delete --scope ada@example.com --yes", owner)] {
        let (status, out, _) = run(&site, line);
        assert!(status == 3 && out.ends_with(&format!("remove:\n  {}\n", folder.display())), "{out}");
    }
    for line in ["delete z", "delete --scope bob --yes"] {
        let (status, out, _) = run(&site, line);
        assert_eq!((status, out.as_str()), (3, ""));
    }
}

#[test]
fn usage_shows_the_store_first() {
    for command in ["delete", "prune"] {
        let help = String::from_utf8(turntree(&[&command, &"--help"]).stdout).unwrap();
        assert!(help.contains(&format!("Usage: turntree {command} [OPTIONS] <STORE> ")), "{help}");
    }
}

#[test]
fn a_connection_string_in_the_wrong_place_shows_no_password() {
    let site = site_with_one_conversation();
    for secret in [
        "host=db password='hunter2 \"x\"'",
        "Host=db;Password=hunter2",
        "jdbc:postgresql://db?password=hunter2",
    ] {
        for command in ["import", "list", "export", "backup", "get"] {
            let output = turntree(&[&command, &site.location, &secret]);
            let errors = String::from_utf8(output.stderr).unwrap();
            assert!(!output.status.success() && !errors.contains("hunter2"), "{command}: {errors}");
        }
    }
}

#[test]
fn verify_stops_when_asked() {
    let site = site_with_one_conversation();
    let store = site.open();
    let stopped = turntree::interruptible(std::sync::Arc::new(|| true), || store.verify());
    assert!(matches!(stopped, Err(Error::Interrupted)));
}
