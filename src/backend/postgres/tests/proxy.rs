//! Stands between a store and the test server, to count round trips, to freeze and to break commits.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use super::Schema;

const SYNC: &[u8] = b"S\0\0\0\x04";

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Mishap {
    LoseReply,
    /// The client is cut off, and its commit is kept in `held`.
    HoldRequest,
}

#[derive(Default)]
pub(super) struct Proxy {
    pub(super) batches: AtomicUsize,
    /// While this is set, no request gets through.
    pub(super) is_frozen: AtomicBool,
    /// Befalls the next commit.
    pub(super) mishap: Mutex<Option<Mishap>>,
    pub(super) held: Mutex<Option<(TcpStream, Vec<u8>)>>,
}

impl Proxy {
    /// Returns the proxy and the URL parameters that lead through it.
    pub(super) fn start(schema: &Schema) -> (Arc<Self>, String) {
        let target = ("127.0.0.1", schema.port());
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let parameters = format!("sslmode=disable&port={}", listener.local_addr().unwrap().port());
        let proxy = Arc::<Self>::default();
        let shared = Arc::clone(&proxy);
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let server = TcpStream::connect(target).unwrap();
                let proxy = Arc::clone(&shared);
                thread::spawn(move || proxy.relay(client, server));
            }
        });
        (proxy, parameters)
    }

    fn relay(&self, mut client: TcpStream, mut server: TcpStream) {
        let deaf = Arc::new(AtomicBool::new(false));
        let (mut replies, mut listener) = (server.try_clone().unwrap(), client.try_clone().unwrap());
        let is_deaf = Arc::clone(&deaf);
        thread::spawn(move || {
            let mut buffer = vec![0; 1 << 16];
            while let Ok(len @ 1..) = replies.read(&mut buffer) {
                if is_deaf.load(Ordering::SeqCst) || listener.write_all(&buffer[..len]).is_err() {
                    break;
                }
            }
            let _ = listener.shutdown(Shutdown::Both);
        });
        let commit = format!("turntree_{:x}", xxhash_rust::xxh3::xxh3_64(b"COMMIT"));
        let mut buffer = vec![0; 1 << 16];
        while let Ok(len @ 1..) = client.read(&mut buffer) {
            while self.is_frozen.load(Ordering::SeqCst) {
                thread::sleep(Duration::from_millis(5));
            }
            let request = &buffer[..len];
            self.batches.fetch_add(memchr::memmem::find_iter(request, SYNC).count(), Ordering::SeqCst);
            let commits = memchr::memmem::find(request, commit.as_bytes()).is_some();
            let mishap = self.mishap.lock().unwrap().take_if(|_| commits);
            if mishap == Some(Mishap::HoldRequest) {
                *self.held.lock().unwrap() = Some((server, request.to_vec()));
                return client.shutdown(Shutdown::Both).unwrap();
            }
            deaf.fetch_or(mishap.is_some(), Ordering::SeqCst);
            if server.write_all(request).is_err() {
                break;
            }
        }
        let _ = server.shutdown(Shutdown::Both);
    }
}
