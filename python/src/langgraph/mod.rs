//! The calls behind `turntree.langgraph`. Each gives its result, or on a scheduled store a job.

mod codec;
mod forms;
mod recent;
mod template;

use std::sync::Arc;

pub use codec::Codec;
use codec::{Owner, Place};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::{PyDict, PyList};
use turntree::langgraph::{
    self as engine, Checkpoint, Saved, Tagged, TranscriptEntry, TranscriptWrite, Value, Write,
};

use crate::answer::{Answer, Object, built};
use crate::cpython::CollectorPause;
use crate::errors::exception;
use crate::order::{Access, Scope};
use crate::store::Store;

/// A write's task id, task path, position, channel and value.
type WriteArg<V> = (String, String, i64, String, V);

/// A transcript's id, base, entries with their message ids, fork, and whether its channel has a new version.
type TranscriptArg<'py> = (String, usize, Vec<(String, Bound<'py, PyAny>)>, Option<(String, usize)>, bool);

/// One thread of one store.
#[pyclass(frozen, module = "turntree._turntree")]
pub struct GraphThread {
    store: Py<Store>,
    codec: Py<Codec>,
    thread: Arc<engine::Thread>,
}

#[pymethods]
impl GraphThread {
    #[new]
    fn new(store: Py<Store>, codec: Py<Codec>, id: &str) -> Self {
        Self { store, codec, thread: Arc::new(engine::Thread::new(id)) }
    }

    /// Give the id of each thread, the one that was last written first.
    #[staticmethod]
    fn all<'py>(py: Python<'py>, store: &Store) -> Object<'py> {
        store.call(py, Access::Read(Scope::Store), |store| {
            let ids: Vec<String> = engine::Thread::all(store)?.into_iter().map(|entry| entry.id).collect();
            Ok(built(move |py| ids.into_bound_py_any(py)))
        })
    }

    /// Give a checkpoint's id, itself, its metadata, its parent's id and its writes, or None.
    fn get<'py>(&self, py: Python<'py>, namespace: String, id: Option<String>) -> Object<'py> {
        let (known, decoder) = (self.codec.get().known_lists(&self.thread.id), self.decoder(py));
        self.call(py, Access::Read, move |store, thread| {
            let saved = thread.get(store, &namespace, id.as_deref(), &known)?;
            Ok(saved.map(|saved| built(move |py| decoder.saved(py, Owner::of(&namespace), saved))))
        })
    }

    /// Give each checkpoint's id, namespace, and metadata or None.
    fn list<'py>(&self, py: Python<'py>, namespace: Option<String>, with_metadata: bool) -> Object<'py> {
        let decoder = self.decoder(py);
        self.call(py, Access::Read, move |store, thread| {
            let all = thread.list(store, namespace.as_deref(), with_metadata)?;
            Ok(built(move |py| {
                list(py, all, |own| {
                    let metadata = own.metadata.map(|metadata| decoder.whole(py, &metadata)).transpose()?;
                    (own.id, own.namespace, metadata).into_bound_py_any(py)
                })
            }))
        })
    }

    /// Give for each channel the ids of the ancestors that it needs, its writes, and a list of its seed if any.
    fn history<'py>(
        &self,
        py: Python<'py>,
        namespace: String,
        id: Option<String>,
        channels: Vec<String>,
    ) -> Object<'py> {
        let decoder = self.decoder(py);
        self.call(py, Access::Read, move |store, thread| {
            let all = thread.history(store, &namespace, id.as_deref(), &channels)?;
            Ok(built(move |py| {
                list(py, all, |own| {
                    let seed = list(py, own.seed, |seed| decoder.value(py, "", Owner::Write, &seed))?;
                    (own.ancestors, decoder.writes(py, own.writes)?, seed).into_bound_py_any(py)
                })
            }))
        })
    }

    /// Give a transcript's message ids and values, and whether it has later ones.
    fn transcript<'py>(&self, py: Python<'py>, namespace: String, id: String, head: usize) -> Object<'py> {
        let decoder = self.decoder(py);
        self.call(py, Access::Read, move |store, thread| {
            let transcript = thread.transcript(store, &namespace, &id, head)?;
            Ok(built(move |py| {
                let entries = list(py, transcript.entries, |entry| {
                    (entry.message_id, decoder.whole(py, &entry.value)?).into_bound_py_any(py)
                })?;
                (entries, transcript.has_later_entries).into_bound_py_any(py)
            }))
        })
    }

    /// `names` are the checkpoint's namespace, its id and its parent's. `rest` is all but its values.
    fn put<'py>(
        &self,
        names: (String, String, Option<String>),
        rest: &Bound<'py, PyAny>,
        metadata: &Bound<'py, PyAny>,
        values: Vec<(String, Bound<'py, PyAny>, Option<TranscriptArg<'py>>)>,
    ) -> Object<'py> {
        let (codec, (namespace, id, parent), mut channels) = (self.codec.get(), names, Vec::new());
        for (channel, value, transcript) in values {
            let value = match transcript {
                Some((id, base, entries, fork, is_updated)) => {
                    let entry =
                        |(message_id, value)| Ok(TranscriptEntry { message_id, value: codec.dump(&value)? });
                    let entries = entries.into_iter().map(entry).collect::<PyResult<_>>()?;
                    Value::Transcript(TranscriptWrite { id, base, entries, fork, is_updated })
                }
                None => codec.encode(self.place(&channel, Owner::of(&namespace)), &value)?,
            };
            channels.push((channel, value));
        }
        let checkpoint =
            Checkpoint { parent, rest: codec.dump(rest)?, metadata: codec.dump(metadata)?, channels };
        self.call(rest.py(), Access::Write, move |store, thread| {
            thread.put(store, &namespace, &id, &checkpoint)
        })
    }

    fn put_writes<'py>(
        &self,
        py: Python<'py>,
        namespace: String,
        id: String,
        writes: Vec<WriteArg<Bound<'py, PyAny>>>,
    ) -> Object<'py> {
        let writes = convert(writes, |channel, value| {
            self.codec.get().encode(self.place(channel, Owner::Write), &value)
        })?;
        self.call(py, Access::Write, move |store, thread| thread.put_writes(store, &namespace, &id, &writes))
    }

    /// Save whichever the thread lacks of a checkpoint in msgpack and of writes that are already serialised.
    fn import_serialized<'py>(
        &self,
        names: (String, String, Option<String>),
        checkpoint: Option<PyBackedBytes>,
        metadata: &Bound<'py, PyAny>,
        writes: Vec<WriteArg<(String, PyBackedBytes)>>,
    ) -> Object<'py> {
        let (py, metadata, (namespace, id, parent)) =
            (metadata.py(), self.codec.get().dump(metadata)?, names);
        let unreadable = || exception(py, "InvalidRecordError", format!("checkpoint {id:?} is unreadable"));
        let checkpoint =
            checkpoint.map(|bytes| Checkpoint::from_msgpack(parent, &bytes, metadata).ok_or_else(unreadable));
        let checkpoint = checkpoint.transpose()?;
        let writes =
            convert(writes, |_, (tag, bytes)| Ok(Value::new(Tagged { tag, bytes: bytes.to_vec() })))?;
        self.call(py, Access::Write, move |store, thread| {
            thread.import(store, &namespace, &id, checkpoint.as_ref(), &writes)
        })
    }

    /// Delete these checkpoints, by namespace and id.
    fn remove<'py>(&self, py: Python<'py>, checkpoints: Vec<(String, String)>) -> Object<'py> {
        self.codec.get().forget(&self.thread.id);
        self.call(py, Access::Write, move |store, thread| thread.remove(store, &checkpoints))
    }

    fn delete<'py>(&self, py: Python<'py>) -> Object<'py> {
        self.codec.get().forget(&self.thread.id);
        self.call(py, Access::Write, |store, thread| store.delete(&thread.partition, &thread.id).map(drop))
    }

    fn copy_from<'py>(&self, py: Python<'py>, source: &str) -> Object<'py> {
        let source = engine::Thread::new(source);
        self.call(py, Access::Write, move |store, thread| source.copy_to(store, thread))
    }
}

impl GraphThread {
    fn call<'py, T: Answer>(
        &self,
        py: Python<'py>,
        access: fn(Scope) -> Access,
        work: impl FnOnce(&turntree::Store, &engine::Thread) -> turntree::Result<T> + Send + 'static,
    ) -> Object<'py> {
        let thread = Arc::clone(&self.thread);
        let access = access(Scope::conversation(&thread.partition, &thread.id));
        self.store.get().call(py, access, move |store| work(store, &thread))
    }

    fn place<'a>(&'a self, channel: &'a str, owner: Owner) -> Place<'a> {
        Place { thread: &self.thread.id, channel, owner }
    }

    fn decoder(&self, py: Python<'_>) -> Decoder {
        Decoder { codec: self.codec.clone_ref(py), thread: Arc::clone(&self.thread) }
    }
}

fn convert<V>(writes: Vec<WriteArg<V>>, value: impl Fn(&str, V) -> PyResult<Value>) -> PyResult<Vec<Write>> {
    let write = |(task_id, task_path, position, channel, given): WriteArg<V>| {
        Ok(Write { value: value(&channel, given)?, task_id, task_path, position, channel })
    };
    writes.into_iter().map(write).collect()
}

fn list<'py, T>(
    py: Python<'py>,
    all: impl IntoIterator<Item = T>,
    each: impl Fn(T) -> Object<'py>,
) -> Object<'py> {
    let _pause = CollectorPause::new(py);
    PyList::new(py, all.into_iter().map(each).collect::<PyResult<Vec<_>>>()?).map(Bound::into_any)
}

/// Makes objects of what was read from a thread.
struct Decoder {
    codec: Py<Codec>,
    thread: Arc<engine::Thread>,
}

impl Decoder {
    fn whole<'py>(&self, py: Python<'py>, whole: &Tagged) -> Object<'py> {
        self.codec.get().load(py, &whole.tag, &whole.bytes)
    }

    fn value<'py>(&self, py: Python<'py>, channel: &str, owner: Owner, value: &Value) -> Object<'py> {
        self.codec.get().decode(py, Place { thread: &self.thread.id, channel, owner }, value)
    }

    fn writes<'py>(&self, py: Python<'py>, writes: Vec<Write>) -> Object<'py> {
        list(py, writes, |write| {
            let value = self.value(py, &write.channel, Owner::Write, &write.value)?;
            (write.task_id, write.channel, value).into_bound_py_any(py)
        })
    }

    fn saved<'py>(
        &self,
        py: Python<'py>,
        owner: Owner,
        Saved { id, checkpoint, writes }: Saved,
    ) -> Object<'py> {
        let (_pause, values) = (CollectorPause::new(py), PyDict::new(py));
        for (channel, value) in &checkpoint.channels {
            values.set_item(channel, self.value(py, channel, owner, value)?)?;
        }
        let (rest, metadata) = (self.whole(py, &checkpoint.rest)?, self.whole(py, &checkpoint.metadata)?);
        rest.set_item("channel_values", values)?;
        (id, rest, metadata, checkpoint.parent, self.writes(py, writes)?).into_bound_py_any(py)
    }
}
