//! Exchanges of about 1 kB of prose. Every fifth has a tool call and a widget, and every hundredth an image.
//!
//! The prose comes from the public datasets under `TURNTREE_SHARED`, and no passage is used twice. Once
//! they run out, or without them, words are drawn at random.

use std::collections::HashSet;

use serde_json::{Value, json};
use turntree::{Json, Message, NewExchange, Record};

pub struct Workload {
    passages: std::vec::IntoIter<String>,
    words: Vec<String>,
    state: u64,
    count: usize,
}

fn collect(value: &Value, passages: &mut Vec<String>) {
    for (key, member) in value.as_object().into_iter().flatten() {
        match (key.as_str(), member) {
            ("user" | "bot" | "text", Value::String(text)) => passages.push(text.clone()),
            (_, Value::Array(list)) => list.iter().for_each(|element| collect(element, passages)),
            _ => collect(member, passages),
        }
    }
}

fn to_json(value: Value) -> Json {
    Json::from_serde(&value).unwrap()
}

impl Workload {
    pub fn new() -> Self {
        let (mut passages, mut seen) = (Vec::new(), HashSet::new());
        for name in ["oasst_en_trees", "mtbench101"] {
            let lines = std::env::var("TURNTREE_SHARED")
                .ok()
                .map(|root| std::fs::read_to_string(format!("{root}/datasets/{name}.jsonl")).unwrap());
            lines
                .iter()
                .flat_map(|lines| lines.lines())
                .for_each(|line| collect(&serde_json::from_str(line).unwrap(), &mut passages));
        }
        passages.retain(|text| seen.insert(text.clone()));
        let mut words: Vec<String> =
            passages.iter().flat_map(|text| text.split(' ')).map(str::to_owned).collect();
        if words.is_empty() {
            words = (1..20_000u64)
                .map(|rank| format!("{:x}", (20_000 / rank + rank % 7 * rank).pow(2)))
                .collect();
        }
        Self { passages: passages.into_iter(), words, state: 1, count: 0 }
    }

    fn random(&mut self) -> usize {
        self.state = self.state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (self.state >> 33) as usize
    }

    fn prose(&mut self, at_least: usize) -> String {
        let mut text = String::new();
        while text.len() < at_least {
            let at = self.random() % self.words.len();
            text += &self.passages.next().unwrap_or_else(|| self.words[at].clone());
            text.push(' ');
        }
        text
    }

    pub fn exchange(&mut self) -> NewExchange {
        self.count += 1;
        let (question, answer) = (self.prose(60), self.prose(650));
        let (mut asked, mut files) = (vec![json!({"content_type": "text", "text": question})], Vec::new());
        if self.count % 100 == 50 {
            let data = base64_simd::STANDARD
                .encode_to_string((0..20_000).map(|_| self.random() as u8).collect::<Vec<_>>());
            files.push(json!({"mime": "image/png", "name": "a.png", "size": 20_000, "data_url": format!("data:image/png;base64,{data}")}));
            asked.push(
                json!({"content_type": "image_inline", "image_content_type": "image/png", "data": data}),
            );
        }
        let reply = |contents: Value| json!({"contents": [contents], "role": "assistant", "tokens": [400, 180, 0], "finish_reason": "success", "cost": null});
        let (mut turns, mut segments) = (vec![json!({"contents": asked, "role": "user"})], Vec::new());
        if self.count.is_multiple_of(5) {
            let points: Vec<usize> = (0..60).map(|_| self.random() % 1000).collect();
            let html = format!("<div class=\"chart\" data-points=\"{points:?}\"></div>");
            let dependencies = ["plot", "table", "theme"].map(|name| json!({"name": name, "version": "2.1.0", "script": [{"src": format!("lib/{name}-2.1.0/{name}.min.js")}], "stylesheet": [], "meta": [], "head": null}));
            let request = json!({"content_type": "tool_request", "id": format!("call_{:x}", self.random()), "name": "chart", "arguments": {"series": self.count}});
            let result = json!({"content_type": "tool_result", "value": points, "request": request, "extra": {"display": {"html": {"html": html, "dependencies": dependencies}}}});
            turns.extend([reply(request), json!({"contents": [result], "role": "user"})]);
            segments.push(
                json!({"type": "html_block", "version": 1, "content": html, "html_deps": dependencies}),
            );
        }
        turns.push(reply(json!({"content_type": "text", "text": answer})));
        segments.push(json!({"content": answer, "content_type": "markdown"}));
        NewExchange {
            input: Some(Message::user_with(question, &to_json(files.into()))),
            messages: vec![
                Message::new(to_json(json!({"role": "assistant", "segments": segments}))).unwrap(),
            ],
            turns: Some(to_json(turns.into())),
            ..NewExchange::default()
        }
    }

    /// A conversation with this many exchanges on its active branch, and an abandoned one for every twenty.
    pub fn record(&mut self, id: &str, length: usize) -> Record {
        let mut record = Record::new(id, "Tides");
        for number in 1..=length {
            let parent = record.leaf().map(|leaf| leaf.id().clone());
            for _ in 0..1 + usize::from(number % 20 == 0) {
                record.append(&NewExchange { parent: parent.clone(), ..self.exchange() }).unwrap();
            }
        }
        record
    }
}
