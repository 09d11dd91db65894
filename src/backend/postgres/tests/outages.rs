use std::io::Write;
use std::net::TcpListener;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use super::proxy::{Mishap, Proxy};
use super::{Schema, control};
use crate::Error;
use crate::backend::contract::{count, get, increment, key, put, store};

#[test]
fn a_commit_whose_reply_is_lost_lands_once() {
    let Some(schema) = Schema::new() else { return };
    let (proxy, through) = Proxy::start(&schema);
    let backend = schema.open(&through).unwrap();
    for expected in 1..4 {
        *proxy.mishap.lock().unwrap() = Some(Mishap::LoseReply);
        backend.write(&mut |tables| increment(tables, 1)).unwrap();
        assert!(proxy.mishap.lock().unwrap().is_none());
        assert_eq!(count(&*backend, 1), expected);
    }
}

#[test]
fn a_commit_that_arrives_late_does_not_land() {
    let Some(schema) = Schema::new() else { return };
    let (proxy, through) = Proxy::start(&schema);
    let backend = schema.open(&through).unwrap();
    *proxy.mishap.lock().unwrap() = Some(Mishap::HoldRequest);
    let mut runs = 0;
    let job = &mut |tables: &dyn crate::backend::Write| {
        runs += 1;
        if let Some((mut server, request)) = proxy.held.lock().unwrap().take() {
            server.write_all(&request).unwrap();
        }
        increment(tables, 1)
    };
    backend.write(job).unwrap();
    assert_eq!((runs, count(&*backend, 1)), (2, 1));
}

#[test]
fn restarts_and_crashes_under_load_lose_and_repeat_nothing() {
    let Some(schema) = Schema::alone() else { return };
    let backend = schema.open_within("connect_timeout=60", Duration::from_secs(60)).unwrap();
    let stop = AtomicBool::new(false);
    let write = |partition| {
        let mut acknowledged = 0;
        while !stop.load(Ordering::SeqCst) {
            backend.write(&mut |tables| increment(tables, partition)).unwrap();
            acknowledged += 1;
            assert_eq!(count(&*backend, partition), acknowledged);
        }
        acknowledged
    };
    thread::scope(|scope| {
        let writers = [1, 2, 3, 4].map(|partition| scope.spawn(move || write(partition)));
        let restarts = scope.spawn(|| {
            for action in ["restart", "crash", "crash"] {
                thread::sleep(Duration::from_millis(600));
                control(action);
            }
        });
        let restarted = restarts.join();
        stop.store(true, Ordering::SeqCst);
        restarted.unwrap();
        assert!(writers.into_iter().all(|writer| writer.join().unwrap() > 0));
    });
}

#[test]
fn a_server_that_stays_down_is_waited_for_once() {
    let Some(schema) = Schema::alone() else { return };
    let backend = schema.open("connect_timeout=2").unwrap();
    control("stop");
    let calls = [(); 4].map(|()| timed(|| put(&*backend, &key(1, 0), b"")));
    control("start");
    assert_waited_once(&calls);
    assert!(calls.iter().all(|(result, _)| matches!(result, Err(Error::Database { .. }))), "{calls:?}");
    put(&*backend, &key(1, 0), b"").unwrap();
}

#[test]
fn a_silent_server_is_waited_for_once_by_openers_and_by_an_open_store() {
    let Some(schema) = Schema::new() else { return };
    let (proxy, through) = Proxy::start(&schema);
    let open = || schema.open_within(&through, Duration::from_secs(2));
    proxy.is_frozen.store(true, Ordering::SeqCst);
    assert_waited_once(&[(); 3].map(|()| timed(|| open().map(drop))));
    proxy.is_frozen.store(false, Ordering::SeqCst);
    let backend = (0..50).find_map(|_| open().ok()).unwrap();

    proxy.is_frozen.store(true, Ordering::SeqCst);
    let calls = [(); 3].map(|()| timed(|| get(&*backend, &key(1, 0)).map(drop)));
    assert_waited_once(&calls);
    assert!(matches!(calls[0].0, Err(Error::TimedOut { .. })), "{calls:?}");
    proxy.is_frozen.store(false, Ordering::SeqCst);
    assert!((0..50).any(|_| put(&*backend, &key(1, 0), b"").is_ok()));
}

fn timed(call: impl FnOnce() -> crate::Result<()>) -> (crate::Result<()>, Duration) {
    let began = Instant::now();
    (call(), began.elapsed())
}

/// All failed, and only the first lasted the two seconds that a call may wait.
fn assert_waited_once(calls: &[(crate::Result<()>, Duration)]) {
    for (position, (result, time)) in calls.iter().enumerate() {
        assert!(result.is_err() && (time.as_secs() >= 2) == (position == 0), "{calls:?}");
    }
}

#[test]
fn a_silent_server_times_out_and_the_next_host_is_tried() {
    let Some(schema) = Schema::new() else { return };
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let (silent, real) = (silent.local_addr().unwrap().port(), schema.port());
    let error = schema.open(&format!("connect_timeout=1&port={silent}")).err().unwrap();
    assert!(error.to_string().contains("timeout expired"), "{error}");
    let hosts = format!("host=127.0.0.1,127.0.0.1&port={silent},{real}&target_session_attrs=read-write");
    schema.open(&format!("connect_timeout=2&{hosts}")).unwrap();
}

#[test]
fn a_frozen_writer_does_not_keep_its_partition() {
    let Some(schema) = Schema::new() else { return };
    let (frozen, other) = (schema.open("socket_timeout=1").unwrap(), schema.open("").unwrap());
    let mut runs = 0;
    let job = &mut |tables: &dyn crate::backend::Write| {
        runs += 1;
        increment(tables, 1)?;
        if runs == 1 {
            other.write(&mut |tables| increment(tables, 1))?;
        }
        store(tables, &key(1, 1), b"done")
    };
    frozen.write(job).unwrap();
    assert_eq!((runs, count(&*other, 1)), (2, 2));
    assert!(get(&*other, &key(1, 1)).unwrap().is_some());
}
