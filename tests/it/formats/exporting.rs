//! The formats for people, analysts and training jobs.

use std::fs;

use pulldown_cmark::{Event, Parser, Tag};

use super::*;

const HOSTILE: &str = "<script>alert(1)</script> <img src=//example.com/a onerror=alert(1)> ![b](https://example.com/b) \
    [c](javascript:alert(1))\n\n<div>\n```\n<iframe src=x>\n\n# Heading\u{1b}[2J";

fn forked() -> Site {
    let nodes = [
        ("u1", "root", json!("Tide?")),
        ("a1", "u1", json!("Wrong.")),
        ("a2", "u1", json!("High.")),
        ("u2", "a2", json!("When?")),
        ("a3", "u2", json!("Noon.")),
        ("u3", "a2", json!("Where?")),
        ("a4", "u3", json!("Brest.")),
        ("u4", "a3", json!("Thanks")),
    ];
    imported(&chatgpt("c", "u4", &nodes)).0
}

fn sample() -> Site {
    let site = Site::file();
    assert_eq!(site.open().import(&[sample_history()], &plainly()).unwrap().added, 3);
    site
}

#[test]
fn a_person_reads_the_active_branch_and_then_every_other() {
    let site = forked();
    for format in [Format::Markdown, Format::Html] {
        let text = exported(&site.open(), format);
        let places = ["High.", "Noon.", "Thanks", "Branch 2", "Wrong.", "exchange 1 of branch 1", "Brest."];
        assert!(places.map(|words| text.find(words).unwrap()).is_sorted(), "{text}");
    }
}

#[test]
fn text_is_never_live_markup() {
    let call = json!({"recipient": HOSTILE, "content": {"content_type": "code", "text": HOSTILE}});
    let nodes = [("u1", "root", json!(HOSTILE)), ("a1", "u1", call), ("a2", "a1", json!(HOSTILE))];
    let mut chat = chatgpt("c", "a2", &nodes);
    chat["title"] = HOSTILE.into();
    let (site, _) = imported(&chat);

    let page = exported(&site.open(), Format::Html);
    assert!(["<script", "<img", "<iframe", "href="].iter().all(|live| !page.contains(live)), "{page}");
    assert!(page.matches("&lt;script&gt;alert(1)").count() >= 5 && page.contains("default-src 'none'"));

    let markdown = exported(&site.open(), Format::Markdown);
    let is_live = |event: &Event<'_>| {
        matches!(event, Event::Html(_) | Event::InlineHtml(_) | Event::Start(Tag::Image { .. }))
    };
    assert_eq!(Parser::new(&markdown).find(is_live), None, "{markdown}");
    assert!(
        markdown.contains("\n**Assistant**\n") && !markdown.contains("\n# ") && !markdown.contains('\u{1b}')
    );
}

#[test]
fn titles_never_become_paths() {
    let site = Site::file();
    for (id, title) in [
        ("../1", "../../up"),
        ("2", "/etc/x"),
        ("3", "CON"),
        ("4", "CON"),
        ("5", &"潮".repeat(300)),
        ("6", ""),
    ] {
        site.open().create(&ada(), id, title).unwrap();
    }
    let target = site.path("deep/er/out");
    assert_eq!(site.open().export(&target, Format::Html, &plainly()).unwrap().added, 6);
    let written = files(&site.path("deep"));
    assert!(written.len() == 7 && written.iter().all(|(path, _)| path.parent() == Some(&target)));
    let index = fs::read_to_string(target.join("index.html")).unwrap();
    let is_linked = |path: &std::path::PathBuf| index.contains(path.file_name().unwrap().to_str().unwrap());
    assert_eq!(written.iter().filter(|(path, _)| is_linked(path)).count(), 6);
    assert!(site.open().export(&target, Format::Html, &plainly()).is_err());
    assert_eq!(site.open().export(&target, Format::Html, &forced()).unwrap().added, 6);
    assert_eq!(files(&site.path("deep")), written);
}

#[test]
fn a_files_name_must_fit_its_format() {
    let site = forked();
    let export = |name: &str, more: &[&str]| {
        let (path, mut command) =
            (site.path(name), std::process::Command::new(env!("CARGO_BIN_EXE_turntree")));
        let output = command.arg("export").arg(&site.location).arg(&path).args(more).output().unwrap();
        (output.status.code().unwrap(), fs::read_to_string(path).unwrap_or_default())
    };
    assert!(export("a.md", &[]).1.starts_with("# Tides\n"));
    assert!(export("a.html", &[]).1.contains("<title>Tides</title>"));
    assert_eq!(lines(&export("rows", &["--format", "messages"]).1).len(), 9);
    assert_eq!(export("a.csv", &["--format", "messages"]), (6, String::new()));
    assert_eq!(export("b", &["--format", "pdf"]), (2, String::new()));
}

#[test]
fn training_lines_end_on_a_reply_and_pair_what_was_regenerated() {
    let (site, said) = (forked(), |role, content| json!({"role": role, "content": content}));
    let chat = [
        said("user", "Tide?"),
        said("assistant", "High."),
        said("user", "When?"),
        said("assistant", "Noon."),
    ];
    assert_eq!(lines(&exported(&site.open(), Format::OpenAi)), [json!({"messages": chat})]);
    assert_eq!(
        lines(&exported(&site.open(), Format::Preferences)),
        [json!({"prompt": [chat[0]], "chosen": [chat[1]], "rejected": [said("assistant", "Wrong.")]})]
    );
    site.open().create(&ada(), "empty", "").unwrap();
    let tally = site.open().export_lines(Vec::new(), Format::OpenAi, &plainly()).unwrap();
    assert_eq!((tally.added, tally.skipped), (1, 1));
}

#[test]
fn other_shapes_of_message_become_openai_chat() {
    let anthropic = json!([
        {"role": "user", "content": "Tide?"},
        {"role": "assistant", "content": [{"type": "tool_use", "id": "1", "name": "tide", "input": {}}, {"type": "tool_use", "id": "2", "name": "wind", "input": {}}]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "1", "content": "4 m"}, {"type": "tool_result", "tool_use_id": "2", "content": "W"}]},
        {"role": "assistant", "content": [{"type": "thinking", "thinking": "Hm"}, {"type": "text", "text": "High."}]},
    ]);
    let responses = json!([
        {"role": "user", "content": [{"type": "input_text", "text": "Tide?"}]},
        {"type": "function_call", "call_id": "1", "name": "tide", "arguments": "{}"},
        {"type": "function_call", "call_id": "2", "name": "wind", "arguments": "{}"},
        {"type": "function_call_output", "call_id": "1", "output": "4 m"},
        {"type": "function_call_output", "call_id": "2", "output": "W"},
        {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "High."}]},
    ]);
    let call =
        |id, name| json!({"id": id, "type": "function", "function": {"name": name, "arguments": "{}"}});
    let expected = [json!({"messages": [
        {"role": "user", "content": "Tide?"},
        {"role": "assistant", "content": null, "tool_calls": [call("1", "tide"), call("2", "wind")]},
        {"role": "tool", "tool_call_id": "1", "content": "4 m"},
        {"role": "tool", "tool_call_id": "2", "content": "W"},
        {"role": "assistant", "content": "High."},
    ]})];
    for messages in [anthropic, responses] {
        let (site, _) = imported(&json!({"messages": messages}));
        assert_eq!(lines(&exported(&site.open(), Format::OpenAi)), expected);
    }
    let shinychat = lines(&exported(&sample().open(), Format::OpenAi));
    let messages = || shinychat.iter().flat_map(|line| line["messages"].as_array().unwrap());
    assert!(shinychat.len() == 3 && messages().all(|message| message["content"].is_string()));
}

#[test]
fn each_message_is_a_row_and_an_unknown_time_is_null() {
    let rows = lines(&exported(&forked().open(), Format::Messages));
    assert_eq!(
        rows.iter().find(|row| row["text"] == "Wrong.").unwrap(),
        &json!({"chat_id": "chat", "owner": "", "conversation": "c", "title": "Tides", "node": "u1", "parent": "n_0000",
            "depth": 1, "position": 1, "active": false, "status": "ok", "role": "assistant", "text": "Wrong.",
            "tools": null, "time": "2023-11-14T22:13:21.250000Z", "model": "small", "tokens": null})
    );
    let site = sample();
    let (partition, record) = records(&site.open()).remove(0);
    site.open().append(&partition, &record.header.id, &exchange("new")).unwrap();
    let rows = lines(&exported(&site.open(), Format::Messages));
    assert!(rows.len() > 10);
    assert_eq!(rows.iter().filter(|row| !row["time"].is_null()).count(), 2);
}

#[test]
#[cfg(target_os = "linux")]
fn a_terminal_gets_prose_and_tables_that_fit() {
    let long = format!("{} lighthouse {HOSTILE}", "word ".repeat(40));
    let id = "6b0f0d9c-0000-4000-8000-000000000001";
    let mut chat = chatgpt(id, "a1", &[("u1", "root", json!("Tide?")), ("a1", "u1", json!(long))]);
    chat["title"] = "潮 ".repeat(40).into();
    let (site, _) = imported(&chat);
    let on_terminal = |verb: &str, rest: &str| {
        let program = env!("CARGO_BIN_EXE_turntree");
        let line = format!("stty cols 70 rows 24; NO_COLOR=1 '{program}' {verb} {:?} {rest}", site.location);
        let output =
            std::process::Command::new("script").args(["-qec", &line, "/dev/null"]).output().unwrap();
        let text = String::from_utf8(output.stdout).unwrap().replace('\r', "");
        assert!(
            text.lines().all(|line| console::measure_text_width(line) <= 70) && !text.contains('\u{1b}'),
            "{text}"
        );
        text
    };
    assert!(on_terminal("transcript", id).starts_with("User\n  Tide?\n\nAssistant\n  word word"));
    assert!(on_terminal("list", "").contains(id));
    assert!(on_terminal("search", "lighthouse").contains(" lighthouse "));
    assert!(turntree(&[&"transcript", &site.location, &id]).stdout.starts_with(br#"[{"role":"user""#));
}
