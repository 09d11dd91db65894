//! Connection parameters, as libpq reads and completes them.

use std::collections::BTreeMap;
use std::ffi::CString;
use std::path::Path;
use std::ptr;

use pq_sys as pq;

use super::{Outcome, Session, bytes};

/// libpq checks this parameter after all the others, and before it touches the network.
const CHECKED_LAST: &str = "load_balance_hosts";

/// Has no `Debug`, because it holds the password.
#[derive(Clone, PartialEq, Eq)]
pub(in super::super) struct Parameters(BTreeMap<String, Vec<u8>>);

fn c_string(text: impl Into<Vec<u8>>) -> Outcome<CString> {
    CString::new(text).map_err(|_| "it contains a NUL".into())
}

impl Parameters {
    /// Reads a URL, or `key=value` pairs.
    pub(in super::super) fn parse(text: &str) -> Outcome<Self> {
        let (text, mut error) = (c_string(text)?, ptr::null_mut());
        // SAFETY: libpq gives us either a list or a message, to free.
        unsafe {
            Self::take(pq::PQconninfoParse(text.as_ptr(), &raw mut error)).ok_or_else(|| {
                let message = String::from_utf8_lossy(bytes(error).unwrap_or_default()).trim().to_owned();
                pq::PQfreemem(error.cast());
                message
            })
        }
    }

    /// # Safety
    /// `list` is null, or a list from libpq that nothing else frees.
    unsafe fn take(list: *mut pq::PQconninfoOption) -> Option<Self> {
        let (mut parameters, mut next) = (BTreeMap::new(), list);
        unsafe {
            while let Some(name) = bytes(next.as_ref()?.keyword) {
                if let Some(value) = bytes((*next).val) {
                    parameters.insert(String::from_utf8_lossy(name).into_owned(), value.to_vec());
                }
                next = next.add(1);
            }
            pq::PQconninfoFree(list);
        }
        Some(Self(parameters))
    }

    /// Empty if it is not set.
    pub(in super::super) fn get(&self, name: &str) -> String {
        self.0.get(name).map(|value| String::from_utf8_lossy(value).into_owned()).unwrap_or_default()
    }

    pub(in super::super) fn set(&mut self, name: &str, value: impl Into<Vec<u8>>) {
        self.0.insert(name.to_owned(), value.into());
    }

    /// Adds what the service file, the environment and libpq's defaults supply, and checks the values.
    pub(in super::super) fn completed(&self) -> Outcome<Self> {
        let session = self.rehearse()?;
        // SAFETY: the connection is alive, and the list is a copy.
        let mut completed =
            unsafe { Self::take(pq::PQconninfo(session.0.as_ptr())) }.ok_or("out of memory")?;
        completed.0.remove(CHECKED_LAST);
        completed.0.extend(self.0.get(CHECKED_LAST).map(|value| (CHECKED_LAST.to_owned(), value.clone())));
        Ok(completed)
    }

    /// The password that libpq would give the first host, which may come from the password file.
    pub(in super::super) fn password(&self) -> Outcome<Vec<u8>> {
        let session = self.rehearse()?;
        // SAFETY: the connection is alive while the password is copied.
        Ok(unsafe { bytes(pq::PQpass(session.0.as_ptr())) }.unwrap_or_default().to_vec())
    }

    /// libpq completes parameters only on its way to a server, so this gives it one that makes it stop short.
    fn rehearse(&self) -> Outcome<Session> {
        let mut stopped = self.clone();
        stopped.set(CHECKED_LAST, "stop");
        let text = stopped.to_c_string()?;
        // SAFETY: libpq copies the text.
        let session = Session::start(|| unsafe { pq::PQconnectStart(text.as_ptr()) })?;
        session.check(session.message().contains(CHECKED_LAST))?;
        Ok(session)
    }

    pub(super) fn to_c_string(&self) -> Outcome<CString> {
        let mut text = Vec::new();
        for (name, value) in &self.0 {
            text.extend(format!(" {name}='").bytes());
            for &byte in value {
                text.extend(b"\\'".contains(&byte).then_some(b'\\'));
                text.push(byte);
            }
            text.push(b'\'');
        }
        c_string(text)
    }
}

/// Tells libpq where the system's service file is, which it takes only from the environment.
pub(in super::super) fn set_configuration_directory(directory: &Path) {
    // SAFETY: the standard library keeps out readers in Rust, and this runs at most once in a process. C code
    // that reads the environment on another thread at that instant is not kept out, as with Python's `os.environ`.
    unsafe { std::env::set_var("PGSYSCONFDIR", directory) };
}
