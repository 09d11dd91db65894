//! Search as people type, in messages of every shape.

use serde_json::{Value, json};
use turntree::{Json, Message, NewExchange, Store};

use crate::support::*;

fn message(json: &Value) -> Message {
    Message::new(Json::from_serde(json).unwrap()).unwrap()
}

fn holding(site: &Site, messages: Vec<Message>) -> Store {
    let store = site.open();
    store.create(&ada(), "c", "").unwrap();
    store.append(&ada(), "c", &NewExchange { messages, ..NewExchange::default() }).unwrap();
    store
}

fn snippets(store: &Store, query: &str) -> Vec<String> {
    store.search(&ada(), query, None).unwrap().into_iter().map(|hit| hit.snippet).collect()
}

#[track_caller]
fn check(message: Message, found: &[&str], missed: &[&str]) {
    let site = Site::file();
    let store = holding(&site, vec![message.clone()]);
    for (queries, hits) in [(found, 1), (missed, 0)] {
        for query in queries {
            assert_eq!(snippets(&store, query).len(), hits, "{query} in {message:?}");
        }
    }
}

#[test]
fn case_accents_and_unicode_forms_are_ignored() {
    for (one, other) in [
        ("cre\u{300}me", "crème"),
        ("\u{1112}\u{1161}\u{11ab}", "한"),
        ("ＡＰＩ２", "api2"),
        ("ｶﾞｲﾄﾞ", "ガイド"),
        ("São Tomé", "sao tome"),
        ("İzmir", "izmir"),
        ("Łódź Tromsø", "lodz tromso"),
        ("don’t", "don't"),
        ("har\u{ad}bour", "HARBOUR"),
        ("שָׁלוֹם", "שלום"),
    ] {
        check(Message::assistant(one), &[other], &[]);
        check(Message::assistant(other), &[one], &[]);
    }
}

#[test]
fn marks_that_make_another_letter_count() {
    check(Message::assistant("がっこう 한국 काम"), &["がっ", "한", "काम"], &["か", "하", "कम"]);
}

#[test]
fn all_the_words_are_found_in_any_order_in_one_message() {
    check(
        Message::assistant("明天调整redis缓存的配置"),
        &["redis 缓存", "缓存\u{3000}redis"],
        &["redis 内存"],
    );
    check(Message::assistant("Reset the crane timer"), &["reset timer", " timer  reset "], &["reset clock"]);
    let site = Site::file();
    let store = holding(&site, ["harbour", "crane"].map(Message::assistant).into());
    assert_eq!(
        ["harbour crane", "crane", " ", "\""].map(|query| snippets(&store, query).len()),
        [0, 1, 0, 0]
    );
}

#[test]
fn punctuation_around_a_word_is_ignored_unless_it_is_quoted_alone() {
    check(
        Message::assistant("The harbour crane, near the C++ and C# shop :)"),
        &[
            "crane?",
            "harbour, crane",
            "«harbour crane»",
            "(shop).",
            "\"harbour, crane!\"",
            "c++?",
            "C#,",
            ":)",
        ],
        &["\"crane?\"", "near++", "p#", ".near", "?"],
    );
}

#[test]
fn a_quoted_phrase_stays_together_across_markup_and_lines() {
    check(
        Message::assistant("A harbour view: the **harbour** crane leaves at\ndawn with 5\" nails"),
        &["harbour crane", "\"harbour crane\" view", "“at dawn”", "\"crane leav", "5\" dawn"],
        &["\"crane harbour\"", "\"the crane\"", "\"harbour crane\" dusk", "\"harbour cr ane\""],
    );
}

#[test]
fn html_is_searched_as_it_is_shown() {
    let html =
        "<style>.red{}</style><p class=\"note\">Done &amp; <b>dus</b>ted</p><p>twice</p><script>a<b</script>";
    for segment in
        [json!({"content": html, "content_type": "html"}), json!({"type": "html_block", "content": html})]
    {
        let shown = message(&json!({"role": "assistant", "segments": [segment]}));
        assert_eq!(shown.text(), "Done & dusted\ntwice");
        check(shown, &["Done & dusted"], &["class", "amp", "red", "dustedtwice", "a<b"]);
    }
}

#[test]
fn tools_are_found_in_every_shape() {
    let (name, arguments) = ("lookup_berth", r#"{"boat": "P\u00e9trel"}"#);
    let input = json!({"boat": "Pétrel"});
    let card =
        r#"<shiny-tool-request tool-name="lookup_berth" arguments="{&quot;boat&quot;: &quot;Pétrel&quot;}">"#;
    for call in [
        json!({"role": "assistant", "segments": [{"type": "tool_request", "tool_name": name, "arguments": arguments}]}),
        json!({"role": "assistant", "segments": [{"content_type": "html", "content": card}]}),
        json!({"role": "assistant", "content": null, "tool_calls": [
            {"id": "1", "type": "function", "function": {"name": name, "arguments": arguments}}]}),
        json!({"role": "assistant", "function_call": {"name": name, "arguments": arguments}}),
        json!({"type": "function_call", "call_id": "1", "name": name, "arguments": arguments}),
        json!({"role": "assistant", "content": [{"type": "tool_use", "id": "1", "name": name, "input": input}]}),
        json!({"type": "ai", "content": "", "tool_calls": [{"id": "1", "name": name, "args": input}]}),
    ] {
        assert_eq!(message(&call).text(), "");
        check(message(&call), &["lookup_berth petrel"], &["function", "assistant", "tool"]);
    }
    let text = "berth K-417";
    for result in [
        json!({"role": "assistant", "segments": [{"type": "tool_result", "value": text, "value_type": "text"}]}),
        json!({"role": "assistant", "segments": [{"type": "tool_result", "value": "<i>K</i>-417", "value_type": "html"}]}),
        json!({"role": "tool", "tool_call_id": "1", "content": text}),
        json!({"type": "function_call_output", "call_id": "1", "output": text}),
        json!({"role": "user", "content": [{"type": "tool_result", "content": [{"type": "text", "text": text}]}]}),
    ] {
        check(message(&result), &["K-417"], &["text", "tool"]);
    }
}

#[test]
fn plain_messages_have_text() {
    let image = json!({"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}});
    for plain in [
        json!({"role": "assistant", "content": "High tide"}),
        json!({"role": "assistant", "content": [{"type": "text", "text": "High tide"}, image]}),
        json!({"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "High tide"}]}),
        json!({"role": "assistant", "content": [{"type": "thinking", "thinking": "Hm"}, "High tide"]}),
        json!({"role": "assistant", "content": null, "refusal": "High tide"}),
    ] {
        assert_eq!(message(&plain).text(), "High tide");
        check(message(&plain), &["tide"], &["content", "AAAA"]);
    }
    let thought = json!({"type": "reasoning", "summary": [{"type": "summary_text", "text": "Neap"}]});
    check(message(&thought), &["neap"], &["summary"]);
}

#[test]
fn a_snippet_is_the_text_as_written_around_the_first_match() {
    let site = Site::file();
    let text = format!("{} Cre\u{300}me\nbrûlée {}", "ﬃ".repeat(60), "é".repeat(60));
    let store = holding(&site, vec![Message::assistant(text)]);
    let expected = format!("…{} Cre\u{300}me brûlée {}…", "ﬃ".repeat(39), "é".repeat(32));
    assert_eq!(snippets(&store, "brulee creme"), [expected]);
}
