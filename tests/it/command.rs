//! The `turntree` command.

use std::process::{Command, Stdio};

use serde_json::Value;

use crate::support::*;

/// Runs a command on the site's store, and gives its status, output and errors.
pub fn run(site: &Site, line: &str) -> (i32, String, String) {
    let mut words = line.split(' ');
    let mut command = Command::new(env!("CARGO_BIN_EXE_turntree"));
    let output = command
        .current_dir(site.directory())
        .arg(words.next().unwrap())
        .arg(&site.location)
        .args(words)
        .output()
        .unwrap();
    (
        output.status.code().unwrap(),
        String::from_utf8(output.stdout).unwrap(),
        String::from_utf8(output.stderr).unwrap(),
    )
}

#[track_caller]
pub fn ask(site: &Site, line: &str) -> Value {
    let (status, out, errors) = run(site, line);
    assert_eq!((status, errors.as_str()), (0, ""));
    serde_json::from_str(&out).unwrap()
}

#[test]
fn the_main_job_and_every_report_in_json() {
    on_both(|site| {
        assert!(turntree(&[&"import", &site.location, &sample_history()]).status.success());
        let listed = ask(site, "list --json --scope ada@example.com");
        let id = listed[0]["id"].as_str().unwrap();
        let nodes = ask(site, &format!("show {id} --json"));
        let other = nodes.as_array().unwrap().iter().find(|node| node["active"] == false).unwrap()["id"]
            .as_str()
            .unwrap();
        assert_ne!(ask(site, &format!("turns {id}")), ask(site, &format!("turns {id} --at {other}")));
        assert_eq!(ask(site, &format!("get {id}"))["schema_version"], 2);
        assert_eq!(
            ask(site, &format!("get {id} --as-stored --chat-id chat --scope ada@example.com"))["schema_version"],
            1
        );
        assert_eq!(ask(site, &format!("transcript {id}"))[0]["role"], "user");
        assert_eq!(ask(site, "search BREST --json")[0]["id"], id);
        assert_eq!(ask(site, "partitions --json").as_array().unwrap().len(), 2);
        assert_eq!(ask(site, "stats --json")["conversations"], 3);
        assert_eq!(ask(site, "verify --json")["ok"], true);
        assert_eq!(ask(site, "export out --schema 2 --json")["added"], 3);
        assert_eq!(ask(site, "copy other --json")["added"], 3);
        assert_eq!(ask(site, "downgrade --json")["unchanged"], 3);
        assert_eq!(ask(site, "prune --max-size 0 --dry-run --json")["deleted"], 3);
        assert!(
            ask(site, "backup copy --json")["bytes"].is_u64()
                && ask(site, "compact --json")["erased"].is_boolean()
        );
        let page = ask(site, "list --json --limit 1");
        assert_eq!(
            ask(site, &format!("list --json --after {}", page[0]["cursor"].as_str().unwrap()))
                .as_array()
                .unwrap()
                .len(),
            2
        );
        assert_eq!(ask(site, &format!("delete {id} --json"))["deleted"], 1);
    });
}

#[test]
fn only_import_and_copy_create_a_store() {
    let site = Site::file();
    for line in [
        "list",
        "get c",
        "turns c",
        "show c",
        "search x",
        "stats",
        "verify",
        "compact",
        "export out",
        "backup b",
        "copy other",
        "delete c",
        "import missing",
    ] {
        let (status, _, errors) = run(&site, line);
        assert!(status == 3 && errors.starts_with("turntree: "), "{line}: {status} {errors}");
    }
    assert_eq!(files(site.directory()), []);
}

#[test]
fn each_kind_of_failure_has_its_status() {
    let site = Site::file();
    put(&site.open(), &v1("c", &["a"]));
    site.open().put(&("chat", "bob").into(), &v1("c", &["b"]).into()).unwrap();
    std::fs::write(site.path("some.jsonl"), format!("{}\n{{}}\n", v1("new", &["a"]).to_json())).unwrap();
    let statuses = [
        ("import some.jsonl", 1),
        ("get new", 0),
        ("get c", 2),
        ("get c --scope bob", 0),
        ("prune", 2),
        ("prune --max-size 0", 2),
        ("delete --scope bob", 2),
        ("get missing", 3),
        ("turns new --at missing", 3),
        ("export some.jsonl", 6),
        ("delete --scope bob --yes", 0),
        ("get c", 0),
    ];
    for (line, status) in statuses {
        assert_eq!(run(&site, line).0, status, "{line}");
    }
    assert_eq!(turntree(&[&"list", &site.path("some.jsonl")]).status.code(), Some(5));
}

#[test]
fn users_text_cannot_steer_the_terminal() {
    let (site, wicked) = (Site::file(), "x\x1b[2J\x07\r\u{9b}\u{202e}");
    let mut record = v2("c", &[wicked]);
    record.header.title = wicked.into();
    site.open().put(&(wicked, wicked).into(), &record.clone().into()).unwrap();
    record.header.id = wicked.to_owned();
    put(&site.open(), &record);
    for line in [
        "list",
        "show c",
        "search x",
        "stats",
        "partitions",
        "export out",
        "get c",
        "list --json",
        "prune --max-size 0 --dry-run",
        &format!("turns c --at {wicked}"),
        &format!("list --limit {wicked}"),
    ] {
        let (_, out, errors) = run(&site, line);
        assert!(!(out + &errors).contains(|one: char| one.is_control() && one != '\n'), "{line}");
    }
    assert_eq!(ask(&site, "get c")["title"], wicked);
}

#[test]
fn no_password_is_shown() {
    let (site, url) = (Site::file(), "postgresql://ada:hunter2@127.0.0.1/db");
    put(&site.open(), &v1("c", &["a"]));
    for line in [
        format!("import {url}"),
        format!("list {url}"),
        format!("copy {}", url.replace("postgresql", "postgresql+psycopg")),
        format!("backup {url}"),
        format!("export {url}"),
        format!("copy {url}?oops=1"),
    ] {
        let (status, out, errors) = run(&site, &line);
        assert!(status != 0 && !(out + &errors).contains("hunter2"), "{line}");
    }
}

#[test]
fn a_thousand_exchanges_with_a_branch_at_each_stay_narrow() {
    let (site, mut record) = (Site::file(), v2("c", &[]));
    for number in 0..1000 {
        let parent = record.leaf().unwrap().id().clone();
        record.append(&exchange(&format!("dropped {number}"))).unwrap();
        record
            .append(&under(&parent, exchange(&format!("kept {number} {}", "and so on ".repeat(30)))))
            .unwrap();
    }
    put(&site.open(), &record);
    let (_, out, _) = run(&site, "show c");
    assert!(out.lines().all(|line| line.chars().count() <= 120));
    assert_eq!(
        ["● ", "├─○ dropped"].map(|start| out.lines().filter(|line| line.starts_with(start)).count()),
        [1001, 1000]
    );

    let mut command = Command::new(env!("CARGO_BIN_EXE_turntree"));
    let mut process = command
        .arg("get")
        .arg(&site.location)
        .arg("c")
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    drop(process.stdout.take());
    let output = process.wait_with_output().unwrap();
    assert!(output.status.success() && output.stderr.is_empty());
}

#[test]
fn the_command_sees_the_history_beside_the_default_store() {
    let site = Site::file();
    let store = crate::history::history(&site, [v1("c", &["a"])]).join("history.turntree");
    drop(options().open(&store).unwrap());
    assert!(turntree(&[&"delete", &store, &"--scope", &"ada@example.com", &"--yes"]).status.success());
    let app = options().legacy_dir(site.path("history")).open(&store).unwrap();
    assert!(ids(&app, &ada()).is_empty());
}

#[test]
fn help_has_examples_and_completions_are_printed() {
    let text =
        |arguments: &[&dyn AsRef<std::ffi::OsStr>]| String::from_utf8(turntree(arguments).stdout).unwrap();
    assert!(text(&[&"prune", &"--help"]).contains("turntree prune chats.turntree"));
    assert!(text(&[&"completions", &"bash"]).contains("--older-than"));
}
