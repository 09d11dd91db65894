"""Other programs' exports in, and pages and rows out."""

import json
import zipfile

import pytest
from records import P

PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="  # noqa: E501
HOSTILE = (
    "</title></pre><script>document.title = 'ran'</script>\n\n"
    '"><img src=a.png onerror="document.title = \'ran\'"><link rel=stylesheet href=b.css>\n\n'
    '![c](c.png) [d](javascript:alert(1)) <iframe src=e.html></iframe>\n\n```"><b>\nx'
)


def chat(text):
    files = [
        {"name": text, "url": f"data:image/png;base64,{PIXEL}"},
        {"name": text, "url": f"data:image/svg+xml;base64,{text}"},
        {"url": "f.png"},
    ]
    messages = {
        "1": {"role": "user", "content": text, "files": files, "timestamp": 1700000000},
        "2": {"role": "assistant", "content": text, "parentId": "1"},
        "3": {"role": "assistant", "content": "**Noon.**", "parentId": "1"},
    }
    history = {"messages": messages, "currentId": "2"}
    return {"id": "c", "user_id": "u-1", "title": text, "chat": {"history": history}}


def import_zip(store, directory, text):
    with zipfile.ZipFile(directory / "export.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("chats.json", json.dumps([chat(text)]))
    assert store.import_history(directory / "export.zip", partition=P)["added"] == 1


def test_a_zip_goes_in_and_rows_come_out(store, tmp_path):
    import_zip(store, tmp_path, "São Tomé?")
    assert {hit["scope"] for hit in store.search(None, "tome sao")} == {P[1]}
    assert store.export(tmp_path / "rows.jsonl", format="messages")["added"] == 1
    rows = [json.loads(line) for line in (tmp_path / "rows.jsonl").read_bytes().splitlines()]
    assert [(row["active"], row["time"]) for row in rows[:2]] == [
        (True, "2023-11-14T22:13:20.000000Z"),
        (True, None),
    ]
    with pytest.raises(ValueError, match="markdown, html"):
        store.export(tmp_path / "out", format="pdf")
    with pytest.raises(ValueError, match="not both"):
        store.export(tmp_path / "out", format="html", schema=2)


def test_a_page_shows_hostile_text_as_text(store, tmp_path, browser):
    import_zip(store, tmp_path, HOSTILE)
    store.export(tmp_path / "pages", format="html")
    # Without the page's own policy, which would hide a fault in the escaping.
    page, loaded = browser.new_page(bypass_csp=True), []
    page.on("request", lambda request: loaded.append(request.url))
    page.goto((tmp_path / "pages" / "index.html").as_uri())
    page.click("a")
    page.wait_for_selector("article")

    assert page.locator(".user .typed").first.inner_text() == HOSTILE
    assert page.title().startswith("</title></pre><script>")
    assert page.locator("script, iframe, link, b, [onerror], a[href^=javascript]").count() == 0
    assert page.evaluate("[...document.images].map(image => image.naturalWidth)") == [1, 1]
    assert page.locator("section").nth(1).locator("strong").inner_text() == "Noon."
    assert len([url for url in loaded if not url.startswith("data:")]) == 2
    page.close()
