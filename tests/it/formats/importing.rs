//! What each program's conversations become.

use turntree::{Selection, Status, TransferOptions};

use super::*;

fn roles(record: &Record) -> Vec<String> {
    record
        .turns(None)
        .unwrap()
        .elements()
        .map(|turn| turn.get("role").unwrap().as_text().unwrap().to_string())
        .collect()
}

#[test]
fn retries_and_edits_are_siblings_and_the_chosen_branch_is_active() {
    let nodes = [
        ("u1", "root", json!("Tide?")),
        ("a1", "u1", json!("High.")),
        ("a2", "u1", json!("Low.")),
        ("u2", "a1", json!("When?")),
        ("u3", "a1", json!("Where?")),
        ("a3", "u2", json!("Noon.")),
    ];
    let (site, record) = imported(&chatgpt("c", "a3", &nodes));
    assert_eq!((said(&record).join(" "), branch_count(&record)), ("Tide? High. When? Noon.".into(), 3));
    assert_eq!(record.versions("u1").unwrap().len(), 2);
    assert_eq!(record.node("u3").unwrap().status, Status::Cancelled);
    assert_eq!(record.node("a2").unwrap().created_at.micros(), 1_700_000_002_250_000);
    assert_eq!(
        value(&site.open().turns(&nobody(), "c", Some("a2")).unwrap()),
        json!([{"role": "user", "content": "Tide?"}, {"role": "assistant", "content": "Low."}])
    );
    assert_eq!(said(&imported(&chatgpt("c", "a2", &nodes)).1), ["Tide?", "Low."]);
    assert_eq!(said(&imported(&chatgpt("c", "gone", &nodes[..5])).1), ["Tide?", "High.", "Where?"]);
}

#[test]
fn every_way_through_a_fork_is_kept() {
    let nodes = [
        ("u1", "root", json!("Q")),
        ("a1", "u1", json!("one")),
        ("a2", "a1", json!("two")),
        ("a3", "a1", json!("three")),
        ("u2", "u1", json!("unanswered")),
        ("a4", "a3", json!("four")),
        ("u3", "a3", json!("on")),
    ];
    for (leaf, words) in
        [("a2", "Q one two"), ("u2", "Q unanswered"), ("a4", "Q one three four"), ("u3", "Q one three on")]
    {
        let record = imported(&chatgpt("c", leaf, &nodes)).1;
        assert_eq!((said(&record).join(" "), branch_count(&record)), (words.into(), 4));
    }
}

#[test]
fn a_later_export_adds_only_what_is_new() {
    let nodes = [
        ("u1", "root", json!("Tide?")),
        ("a1", "u1", json!("High.")),
        ("a2", "u1", json!("Low.")),
        ("u2", "a2", json!("When?")),
    ];
    let site = Site::file();
    for (len, (leaf, ..)) in (1..).zip(&nodes) {
        let export = chatgpt("c", leaf, &nodes[..len]);
        let first = import_text(&site, export.to_string());
        assert_eq!((first.added + first.updated, import_text(&site, export.to_string()).unchanged), (1, 1));
        let (stored, fresh) = (records(&site.open()).remove(0).1, imported(&export).1);
        assert_eq!((said(&stored), stored.nodes().len()), (said(&fresh), fresh.nodes().len()));
    }
    assert_eq!(import_text(&site, short_chat("c").to_string()).unchanged, 1);
}

#[test]
fn hidden_context_reaches_the_model_and_is_not_shown() {
    let profile = json!({"content": {"content_type": "user_editable_context", "user_profile": "A sailor."}});
    let hidden = |text| json!({"content": {"content_type": "text", "parts": [text]}, "metadata": {"is_visually_hidden_from_conversation": true}});
    let nodes = [
        ("u0", "root", profile),
        ("u1", "u0", json!("Tide?")),
        ("a1", "u1", json!("High.")),
        ("u2", "a1", hidden("It is Monday.")),
        ("u3", "u2", json!("When?")),
        ("u4", "a1", hidden("It is Friday.")),
        ("u5", "u4", json!("Where?")),
    ];
    let record = imported(&chatgpt("c", "u3", &nodes)).1;
    assert_eq!(said(&record), ["Tide?", "High.", "When?"]);
    assert_eq!(record.state(None).unwrap().system_prompt.unwrap(), "A sailor.");
    assert_eq!(value(&record.turns(None).unwrap())[2], json!({"role": "system", "content": "It is Monday."}));
    assert_eq!(record.siblings("u3").unwrap().len(), 2);
}

#[test]
fn chatgpts_tools_become_calls_with_one_result_each() {
    let call = |to| json!({"recipient": to, "content": {"content_type": "code", "text": "tide(1)"}});
    let result = |text| json!({"author": {"role": "tool", "name": "web.run"}, "content": {"content_type": "execution_output", "text": text}});
    let unknown = json!({"content_type": "hologram", "depth": 3});
    let mark = "\u{e200}cite\u{e202}turn0\u{e201}";
    let cited = json!({
        "content": {"content_type": "text", "parts": [format!("High. {mark}")]},
        "metadata": {"content_references": [{"matched_text": mark, "alt": "([Port](https://example.com))"}]},
    });
    let nodes = [
        ("u1", "root", json!("Tide?")),
        ("a1", "u1", call("web.run")),
        ("t1", "a1", result("4 m")),
        ("t2", "t1", result("rising")),
        ("a2", "t2", call("bio")),
        ("a3", "a2", json!({"content": unknown})),
        ("a4", "a3", cited),
    ];
    let record = imported(&chatgpt("c", "a4", &nodes)).1;
    let turns = value(&record.turns(None).unwrap());
    assert_eq!(roles(&record), ["user", "assistant", "tool", "assistant", "tool", "assistant"]);
    let call = &turns[1]["tool_calls"][0];
    assert_eq!(call["function"], json!({"name": "web_run", "arguments": r#"{"input":"tide(1)"}"#}));
    assert_eq!(turns[2], json!({"role": "tool", "tool_call_id": call["id"], "content": "4 m\n\nrising"}));
    assert_eq!(said(&record), ["Tide?", "High. ([Port](https://example.com))"]);
    assert_eq!(value(record.transcript()[5].json())["content"][0], unknown);
}

#[test]
fn claudes_blocks_are_preferred_to_its_text() {
    let record = imported(&json!({"uuid": "c", "name": "", "is_starred": true, "summary": "a".repeat(70_000), "chat_messages": [
        {"uuid": "1", "sender": "human", "text": "Read  this\nchart", "content": [],
         "attachments": [{"file_name": "a.txt", "extracted_content": "4 m"}], "files": [{"file_name": "b.png"}]},
        {"uuid": "2", "sender": "assistant", "text": "Hm repl High.", "content": [
            {"type": "thinking", "thinking": "Hm"}, {"type": "tool_use", "name": "repl", "input": {"a": 1}},
            {"type": "tool_result", "content": [{"type": "text", "text": "1"}]}, {"type": "text", "text": "High."}]},
    ]}))
    .1;
    assert_eq!(said(&record), ["Read  this\nchart", "High."]);
    assert_eq!(roles(&record), ["user", "assistant", "tool", "assistant"]);
    assert_eq!(record.header.title, "Read this chart");
    assert_eq!(metadata(&record), json!({"source": "claude", "pinned": true}));
    assert_eq!(value(&record.turns(None).unwrap())[0]["content"][1]["text"], "[File: a.txt]\n4 m");
    assert_eq!(value(record.transcript()[1].json())["reasoning_content"], "Hm");
}

fn open_webui(id: &str, owner: &str) -> Value {
    let reply = "<details type=\"reasoning\" done=\"true\">\n<summary>Thought</summary>\n&gt; a &lt; b\n</details>\n\
        <details type=\"tool_calls\" id=\"k\" name=\"tide\" arguments=\"&quot;{\\&quot;at\\&quot;: 6}&quot;\" \
        result=\"&quot;4 m&quot;\">\n<summary>Tool Executed</summary>\n</details>\nHigh. <details>mine</details>";
    json!({"id": id, "user_id": owner, "title": "Tides", "pinned": true, "meta": {"tags": ["sea"]},
        "created_at": 1_700_000_000, "updated_at": 1_700_000_100_500_i64,
        "chat": {"tags": [{"name": "sea"}, "port"], "params": {"system": "Be brief."}, "history": {"messages": {
            "1": {"role": "user", "content": [{"type": "text", "text": "Tide?"}], "childrenIds": ["3", "2", "gone"]},
            "2": {"role": "assistant", "parentId": "1", "content": reply, "usage": {"completion_tokens": 7}},
            "3": {"role": "assistant", "parentId": "1", "content": "", "error": {"content": "Down"}},
    }}}})
}

#[test]
fn open_webuis_markup_becomes_reasoning_and_tools() {
    let record = imported(&open_webui("c", "ada")).1;
    assert_eq!(said(&record), ["Tide?", "High. <details>mine</details>"]);
    let (shown, turns) = (value(record.transcript()[1].json()), value(&record.turns(None).unwrap()));
    assert_eq!(shown["reasoning_content"], "a < b");
    assert_eq!(turns[1]["tool_calls"][0]["function"]["arguments"], r#"{"at":6}"#);
    assert_eq!(turns[2], json!({"role": "tool", "tool_call_id": "k", "content": "4 m"}));
    assert_eq!(record.node("1").unwrap().status, Status::Error);
    assert_eq!(record.header.updated_at.micros(), 1_700_000_100_500_000);
    assert_eq!(
        metadata(&record),
        json!({"source": "open-webui", "pinned": true, "tags": ["sea", "port"], "owner": "ada"})
    );
}

#[test]
fn a_scope_takes_one_users_export_and_picks_one_user_from_several() {
    let landed = |owners: [&str; 2], scope: Option<&str>| {
        let site = Site::file();
        std::fs::write(
            site.path("all"),
            json!([open_webui("1", owners[0]), open_webui("2", owners[1])]).to_string(),
        )
        .unwrap();
        let selection = Selection { scope: scope.map(Into::into), ..Selection::default() };
        _ = site.open().import(&[site.path("all")], &TransferOptions { selection, ..plainly() }).unwrap();
        let mut all: Vec<_> = records(&site.open())
            .iter()
            .map(|(own, record)| format!("{}/{}", own.scope(), record.header.id))
            .collect();
        all.sort();
        all
    };
    assert_eq!(landed(["ada", "bob"], None), ["ada/1", "bob/2"]);
    assert_eq!(landed(["ada", "bob"], Some("bob")), ["bob/2"]);
    assert_eq!(landed(["ada", "bob"], Some("eve")), [""; 0]);
    assert_eq!(landed(["ada", "ada"], Some("me")), ["me/1", "me/2"]);
}

#[test]
fn librechat_may_nest_deeply_and_have_typed_parts() {
    let message = |n: usize| {
        format!(
            r#"{{"messageId":"m{n}","isCreatedByUser":{},"text":"{n}}}","children":["#,
            n.is_multiple_of(2)
        )
    };
    let last = json!({"messageId": "last", "isCreatedByUser": false, "sender": "User", "text": "stale", "content": [
        null, {"type": "think", "think": "Hm"},
        {"type": "tool_call", "tool_call": {"id": "k", "name": "tide", "args": "{}", "output": "4 m"}},
        {"type": "text", "text": {"value": "High."}}]});
    let nested = (0..4001).map(message).collect::<String>() + &last.to_string() + &"]}".repeat(4001);
    let site = Site::file();
    let tally =
        import_text(&site, format!(r#"{{"conversationId":"c","recursive":true,"messagesTree":[{nested}]}}"#));
    assert_eq!((tally.added, tally.notes), (1, vec![]));
    let record = records(&site.open()).remove(0).1;
    assert_eq!(said(&record)[4000..], ["4000}", "High."]);
    assert_eq!(roles(&record)[4000..], ["user", "assistant", "tool", "assistant"]);
}

#[test]
fn openai_messages_come_back_as_given() {
    let image =
        json!({"type": "image_url", "image_url": {"url": "https://example.com/a.png", "detail": "low"}});
    let line = json!({"tools": [{"type": "function", "function": {"name": "tide"}}], "messages": [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "name": "ada", "content": [{"type": "text", "text": "Tide?"}, image]},
        {"role": "assistant", "tool_calls": [{"id": "1", "type": "function", "function": {"name": "tide", "arguments": "{ }"}}]},
        {"role": "tool", "tool_call_id": "1", "content": "4 m"},
        {"role": "system", "content": "Round it."},
        {"role": "assistant", "content": "High.", "weight": 0},
    ]});
    let (site, record) = imported(&line);
    assert_eq!(said(&record), ["Tide?", "High."]);
    assert_eq!(lines(&exported(&site.open(), Format::OpenAi)), [line]);
    assert!(lines(&exported(&site.open(), Format::Messages)).iter().all(|row| row["time"].is_null()));
}

#[test]
fn two_chats_that_share_an_id_are_both_kept() {
    let chat = |answer| json!({"id": 7, "conversations": [{"from": "human", "value": "Tide?"}, {"from": "gpt", "value": answer}]});
    let mixed = json!({"conversations": [{"role": "user", "content": "Hi"}, {"from": "gpt", "value": ""}, {"from": "gpt", "value": "Ho"}]});
    let (site, text) = (Site::file(), format!("{}\n{}\n{mixed}\n", chat("High."), chat("Low.")));
    assert_eq!(import_text(&site, &text).failed, 0);
    assert_eq!(branch_count(&site.open().get(&nobody(), "7").unwrap().unwrap()), 2);
    let again = site.open().import(&[site.path("export.json")], &plainly()).unwrap();
    assert_eq!((again.unchanged, records(&site.open()).len()), (3, 2));
    let rewritten =
        r#"{"id":7.0,"conversations":[{"value":"Tide?","from":"human"},{"value":"Low.","from":"gpt"}]}"#;
    assert_eq!(import_text(&site, rewritten).added, 0);
    assert_eq!(branch_count(&site.open().get(&nobody(), "7").unwrap().unwrap()), 2);
}

#[test]
fn one_bad_conversation_stops_no_other() {
    let cycle = chatgpt("cycle", "u1", &[("u1", "a1", json!("?")), ("a1", "u1", json!("!"))]);
    let orphan = chatgpt("orphan", "u2", &[("u1", "root", json!("?")), ("u2", "lost", json!("!"))]);
    let (site, good) = (Site::file(), short_chat("good"));
    let tally = import_text(
        &site,
        format!(r#"[{{"title":"x"}}, {cycle}, {{"a":tru}}, null, {orphan}, {good}, {{"mapping":{{"#),
    );
    assert_eq!((tally.added, tally.failed, tally.repaired), (2, 5, 1));
    let reasons: Vec<_> = tally.notes.iter().map(|note| note.reason.as_str()).collect();
    for (reason, expected) in
        reasons.iter().zip(["title", "cycle", "invalid JSON", "object", "lost its parent", "ends too soon"])
    {
        assert!(reason.contains(expected), "{reasons:?}");
    }
    let cut = import_text(&site, format!("[{good},"));
    assert_eq!((cut.unchanged, cut.failed), (1, 1));
}

#[test]
fn an_unknown_format_gets_one_line_and_a_store_is_told_of_copy() {
    let site = Site::file();
    let row = r#"{"question":"Tide?","messages":[{"who":"ada"}]}"#;
    for text in [format!("{row}\n").repeat(50), format!("[{}]", [row; 50].join(",")), "a,b\n1,2\n".repeat(50)]
    {
        let tally = import_text(&site, text);
        assert_eq!((tally.added, tally.notes.len()), (0, 1));
        assert!(tally.notes[0].reason.contains("ChatGPT, Claude.ai"), "{:?}", tally.notes);
    }
    let other = Site::file();
    put(&other.open(), &v2("c", &["a"]));
    for source in [other.location.clone(), "postgresql://app:secret@localhost/chats".into()] {
        let error = site.open().import(&[source], &plainly()).unwrap_err().to_string();
        assert!(error.contains("`copy`") && !error.contains("secret"), "{error}");
    }
}

#[test]
fn hidden_parts_of_unknown_kinds_and_older_instructions_are_kept() {
    let about = json!({"author": {"role": "system"}, "content": {"content_type": "text", "parts": [""]},
        "metadata": {"user_context_message_data": {"about_user_message": "A sailor."}}});
    let unknown = json!({"content": {"content_type": "hologram"}, "metadata": {"is_visually_hidden_from_conversation": true}});
    let nodes = [
        ("s", "root", about),
        ("u0", "s", unknown),
        ("u1", "u0", json!("Tide?")),
        ("a1", "u1", json!("")),
        ("a2", "a1", json!("High.")),
    ];
    let record = imported(&chatgpt("c", "a2", &nodes)).1;
    assert_eq!(
        (record.transcript().len(), record.state(None).unwrap().system_prompt),
        (2, Some("A sailor.".into()))
    );
    assert_eq!(
        value(&record.to_json())["nodes"]["u1"]["turntree:hidden"][0]["content"][0]["content_type"],
        "hologram"
    );
}

/// Formats change without notice, so any field may be missing, or hold something else.
#[test]
fn a_conversation_with_any_field_changed_is_imported_or_reported() {
    fn places(value: &Value, path: String, found: &mut Vec<String>) {
        value
            .as_object()
            .into_iter()
            .flatten()
            .for_each(|(key, inner)| places(inner, format!("{path}/{key}"), found));
        (0..)
            .zip(value.as_array().into_iter().flatten())
            .for_each(|(at, inner)| places(inner, format!("{path}/{at}"), found));
        found.push(path);
    }
    let seeds = files(&Path::new(env!("CARGO_MANIFEST_DIR")).join("fuzz/seeds/exports"));
    for (path, _) in seeds.into_iter().filter(|(path, _)| path.extension() == Some("json".as_ref())) {
        let (seed, mut paths) = (read_json(&path)[0].take(), Vec::new());
        places(&seed, String::new(), &mut paths);
        let mut chats = vec![seed.clone()];
        for (place, other) in paths.iter().flat_map(|place| {
            [json!(null), json!(-1e300), json!("1"), json!([[]]), json!({})].map(|other| (place, other))
        }) {
            let mut chat = seed.clone();
            for key in ["id", "uuid", "conversationId"].into_iter().filter(|key| seed.get(key).is_some()) {
                chat[key] = chats.len().into();
            }
            *chat.pointer_mut(place).unwrap() = other;
            chats.push(chat);
        }
        let site = Site::file();
        let tally = import_text(&site, json!(chats).to_string());
        assert_eq!((tally.added + tally.updated + tally.unchanged + tally.failed) as usize, chats.len());
        assert!(tally.added as usize > chats.len() / 4, "{path:?}: {} of {}", tally.failed, chats.len());
        for format in [Format::Markdown, Format::Html, Format::OpenAi, Format::Messages] {
            assert!(!exported(&site.open(), format).is_empty());
        }
        lines(&exported(&site.open(), Format::Preferences));
        assert_sound(&site.open());
    }
}
