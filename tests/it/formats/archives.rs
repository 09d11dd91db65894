//! Zips and unpacked folders.

use std::fs;

use turntree::Error;

use super::*;

const PNG: &[u8] = b"\x89PNG\r\n\x1a\n";

#[test]
fn a_zip_and_its_folder_give_every_shard_with_its_attachments() {
    let pointer =
        json!({"content_type": "image_asset_pointer", "asset_pointer": "file-service://file-Image1"});
    let upload = json!({
        "content": {"content_type": "multimodal_text", "parts": [pointer, "Look"]},
        "metadata": {"attachments": [{"id": "file-Lines1", "name": "train.jsonl"}, {"id": "../user.json", "name": "x"}]},
    });
    let first = json!([chatgpt("one", "u1", &[("u1", "root", upload)])]).to_string();
    let second = json!([short_chat("two")]).to_string();
    let manifest = json!({"logical_files": {"conversations.json": {"files": ["conversations-001.json", "conversations-002.json"]}}});
    let manifest = manifest.to_string();
    let files: [(&str, &[u8]); 8] = [
        ("mine/conversations-000.json", first.as_bytes()),
        ("mine/conversations-001.json", second.as_bytes()),
        ("mine/export_manifest.json", manifest.as_bytes()),
        ("mine/conversation_asset_file_names.json", br#"{"file-Image1.dat": "chart.png"}"#),
        ("mine/file-Image1.dat", PNG),
        ("mine/file-Lines1-train.jsonl", br#"{"messages":[{"role":"user","content":"an upload"}]}"#),
        ("mine/user.json", br#"{"id": "user-1"}"#),
        ("__MACOSX/mine/._conversations-000.json", b"\0\x05"),
    ];
    let source = Site::file();
    write_zip(&source.path("download"), &files);
    for (name, bytes) in files {
        let path = source.path("unpacked").join(name);
        fs::create_dir_all(path.parent().unwrap()).and_then(|()| fs::write(path, bytes)).unwrap();
    }
    for (name, added, failed) in
        [("download", 2, 1), ("unpacked", 2, 1), ("unpacked/mine/conversations-000.json", 1, 0)]
    {
        let site = Site::file();
        let tally = site.open().import(&[source.path(name)], &plainly()).unwrap();
        assert_eq!((tally.added, tally.failed), (added, failed), "{name}: {:?}", tally.notes);
        assert!(tally.notes.iter().all(|note| note.subject.source.as_ref().unwrap().ends_with("002.json")));
        let shown = value(site.open().transcript(&nobody(), "one").unwrap()[0].json());
        let url = "data:image/png;base64,iVBORw0KGgo=";
        assert_eq!(
            shown["attachments"][0],
            json!({"name": "chart.png", "mime": "image/png", "data_url": url})
        );
        assert!(
            shown["attachments"][1]["data_url"].is_string()
                && shown["attachments"][2] == json!({"name": "x"})
        );
        assert_eq!(
            value(&site.open().turns(&nobody(), "one", None).unwrap())[0]["content"][1]["image_url"]["url"],
            url
        );
    }
}

#[test]
fn a_zip_that_expands_too_far_or_is_damaged_is_refused() {
    let site = Site::file();
    let import = || site.open().import(&[site.path("a.zip")], &plainly());
    write_zip(&site.path("a.zip"), &[("conversations.json", &vec![b' '; 70 << 20])]);
    assert!(matches!(import(), Err(Error::TooLarge { .. })));

    write_zip(&site.path("a.zip"), &[("notes.txt", b"none")]);
    assert!(import().unwrap_err().to_string().contains("has no conversations"));
    write_zip(&site.path("a.zip"), &[("user.json", b"{}")]);
    assert!(import().unwrap().notes[0].reason.contains("has no conversations"));
    write_zip(&site.path("a.zip"), &[("inner.zip", b"PK")]);
    assert!(import().unwrap().notes[0].reason.contains("unpack"));

    write_zip(
        &site.path("a.zip"),
        &[("conversations.json", json!([short_chat("c")]).to_string().as_bytes())],
    );
    let mut bytes = fs::read(site.path("a.zip")).unwrap();
    fs::write(site.path("a.zip"), &bytes[..bytes.len() - 30]).unwrap();
    assert!(import().unwrap_err().to_string().contains("incomplete zip"));
    bytes[80] ^= 0xff;
    fs::write(site.path("a.zip"), &bytes).unwrap();
    assert!(import().unwrap().failed > 0);
}

#[test]
fn a_conversation_too_long_to_hold_unmeasured_is_read_whole() {
    let (site, long) = (Site::file(), "tide ".repeat(4 << 20));
    let chats = json!([
        short_chat("first"),
        chatgpt("long", "u1", &[("u1", "root", json!(long))]),
        short_chat("last")
    ]);
    assert_eq!(import_text(&site, format!("\u{feff}\n{chats}")).added, 3);
    assert!(site.open().transcript(&nobody(), "long").unwrap()[0].text() == long);
}
