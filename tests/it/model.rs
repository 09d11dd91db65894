//! A trivial model of one conversation, and a script of operations that it and a store both follow.
//! The property tests and a fuzz target share it.

use serde_json::{Value, json};
use turntree::{Json, Message, NewExchange, Partition, Store};

/// Each node holds its whole state, so there is nothing to fold and nothing to pin.
#[derive(Clone, Default)]
struct Node {
    id: String,
    parent: Option<usize>,
    shown: Vec<Message>,
    turns: Vec<Value>,
    prompt: Option<String>,
    values: Value,
}

/// Choices, read from bytes.
pub struct Script<'a>(pub &'a [u8]);

impl Script<'_> {
    pub fn pick(&mut self, among: usize) -> usize {
        usize::from(self.0.split_off_first().copied().unwrap_or(0)) % among
    }

    /// Short or long, new or repeated, and sometimes base64.
    fn text(&mut self) -> String {
        let seed = self.pick(6);
        match self.pick(8) {
            0 => format!("{seed}abc").repeat(200),
            1 => format!("long {seed} ").repeat(2500),
            _ => format!("text {seed} {} with \"quotes\"\n\u{2028}\0é", self.0.len()),
        }
    }

    fn turn(&mut self) -> Value {
        let number = &[json!(1), json!(1.0), json!(true)][self.pick(3)];
        json!({"role": "user", "content": self.text(), "n": number})
    }

    fn message(&mut self) -> Message {
        let dependency = json!({"name": "chart", "version": self.pick(3), "head": "<style>.chart { color: red }</style>".repeat(3)});
        let segment = json!({"content": self.text(), "content_type": "html", "html_deps": vec![dependency; self.pick(3)]});
        Message::new(to_json(&json!({"role": "assistant", "segments": [segment]}))).unwrap()
    }
}

fn to_json(value: &impl serde::Serialize) -> Json {
    Json::from_serde(value).unwrap()
}

struct Conversation {
    id: String,
    nodes: Vec<Node>,
    leaf: usize,
}

impl Conversation {
    fn create(store: &Store, partition: &Partition, id: String) -> Self {
        store.create(partition, &id, "Model").unwrap();
        store.capture_turns(partition, &id, "n_0000", &to_json(&json!([])), None).unwrap();
        store.capture_system_prompt(partition, &id, "n_0000", &"".into()).unwrap();
        let root =
            Node { id: "n_0000".into(), prompt: Some(String::new()), values: json!({}), ..Node::default() };
        Self { id, nodes: vec![root], leaf: 0 }
    }

    /// Makes one change, either in place or to the whole record, which is then saved.
    fn change(&mut self, store: &Store, p: &Partition, script: &mut Script<'_>) {
        let (id, at) =
            (self.id.as_str(), if script.pick(2) == 0 { self.leaf } else { script.pick(self.nodes.len()) });
        let mut whole = (script.pick(3) == 0).then(|| store.get(p, id).unwrap().unwrap());
        let name = self.nodes[at].id.clone();
        macro_rules! both {
            ($method:ident($($argument:expr),*)) => {
                match &mut whole {
                    Some(record) => record.$method($($argument),*).map(drop),
                    None => store.$method(p, id, $($argument),*).map(drop),
                }
                .unwrap()
            };
        }
        match script.pick(10) {
            0..=3 => {
                let (input, reply, turn) = (Message::user(script.text()), script.message(), script.turn());
                let mut node =
                    Node { id: format!("x{}", self.nodes.len()), parent: Some(at), ..self.nodes[at].clone() };
                node.shown = vec![input.clone(), reply.clone()];
                node.turns.push(turn.clone());
                let (own, parent, turns) =
                    (Some(node.id.as_str().into()), Some(name.into()), Some(to_json(&[turn])));
                both!(append(&NewExchange {
                    id: own,
                    parent,
                    input: Some(input),
                    messages: vec![reply],
                    turns,
                    ..NewExchange::default()
                }));
                self.leaf = self.nodes.len();
                self.nodes.push(node);
            }
            4 | 5 => {
                let turns = &mut self.nodes[at].turns;
                turns.drain(..script.pick(3).min(turns.len()));
                turns.extend((0..script.pick(3)).map(|_| script.turn()));
                both!(capture_turns(&name, &to_json(turns), None));
            }
            6 => {
                self.nodes[at].values =
                    [json!({}), json!({"a": 1}), json!({"a": 1.0}), json!({"b": script.text()})]
                        [script.pick(4)]
                    .clone();
                both!(capture_values(&name, &to_json(&self.nodes[at].values)));
            }
            7 => both!(capture_system_prompt(
                &name,
                &self.nodes[at].prompt.insert(script.text()).as_str().into()
            )),
            8 => {
                let message = script.message();
                self.nodes[at].shown.push(message.clone());
                match &mut whole {
                    Some(record) => record.add_message(&name, message).unwrap(),
                    None => store.add_message(p, id, &name, &message).unwrap(),
                }
            }
            _ => {
                self.leaf = at;
                whole
                    .as_mut()
                    .map_or_else(|| store.select(p, id, &name), |record| record.set_active_leaf(&name))
                    .unwrap();
            }
        }
        if let Some(record) = whole {
            let any = record.clone().into();
            if script.pick(4) == 0 { store.replace(p, &any) } else { store.put(p, &any).map(drop) }.unwrap();
            assert_eq!(store.get(p, id).unwrap().unwrap(), record);
        }
    }

    fn check(&self, store: &Store, partition: &Partition) {
        let record = store.get(partition, &self.id).unwrap().unwrap();
        assert_eq!(record.nodes().len(), self.nodes.len());
        for node in &self.nodes {
            let state = store.state(partition, &self.id, Some(&node.id)).unwrap();
            assert_eq!(state.turns, to_json(&node.turns), "the turns at {}", node.id);
            assert_eq!(state.values, to_json(&node.values), "the values at {}", node.id);
            assert_eq!(
                state.system_prompt,
                node.prompt.as_deref().map(Into::into),
                "the prompt at {}",
                node.id
            );
            assert_eq!(record.state(Some(&node.id)).unwrap(), state);
        }
        let path: Vec<&Node> =
            std::iter::successors(Some(&self.nodes[self.leaf]), |node| Some(&self.nodes[node.parent?]))
                .collect();
        let shown: Vec<Message> = path.iter().rev().flat_map(|node| node.shown.clone()).collect();
        assert_eq!(store.transcript(partition, &self.id).unwrap(), shown);
    }
}

/// Follows the script in an empty partition, over two conversations that share values, and empties it again.
pub fn run(open: impl Fn() -> Store, partition: &Partition, mut script: Script<'_>) {
    let mut store = open();
    let mut both = ["a", "b"].map(|id| Conversation::create(&store, partition, id.to_owned()));
    while !script.0.is_empty() {
        let conversation = &mut both[usize::from(script.pick(4) == 0)];
        match script.pick(64) {
            0 => {
                assert!(store.delete(partition, &conversation.id).unwrap());
                *conversation = Conversation::create(&store, partition, conversation.id.clone());
            }
            1 | 2 => {
                store.close().unwrap();
                store = open();
            }
            3 => conversation.check(&store, partition),
            _ => conversation.change(&store, partition, &mut script),
        }
    }
    assert_eq!(store.verify().unwrap().damage, []);
    for conversation in &both {
        conversation.check(&store, partition);
        assert!(store.delete(partition, &conversation.id).unwrap());
    }
    assert_eq!(store.stats().unwrap().total.shared_values, 0);
}
