//! Each wait is one that never ends by itself.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::thread;
use std::time::{Duration, Instant};

use super::Schema;
use super::proxy::Proxy;
use crate::backend::contract::{count, get, increment, key, put};
use crate::backend::{Backend, Write};
use crate::{Error, Result, interruptible};

const LONG: Duration = Duration::from_secs(600);

fn stopped_soon<T>(work: impl FnOnce() -> Result<T>) -> Option<Error> {
    let began = Instant::now();
    interruptible(Arc::new(move || began.elapsed() > Duration::from_millis(200)), work).err()
}

fn bump(backend: &dyn Backend) -> Result<()> {
    backend.write(&mut |tables| increment(tables, 1))
}

#[test]
fn a_wait_for_a_writer_ends_and_leaves_that_writer_alone() {
    let Some(schema) = Schema::new() else { return };
    let [holder, hasty, patient] =
        [LONG, Duration::from_millis(100), LONG].map(|timeout| schema.open_within("", timeout).unwrap());
    let mut runs = 0;
    let job = &mut |tables: &dyn Write| {
        runs += 1;
        increment(tables, 1)?;
        assert!(matches!(bump(&*hasty), Err(Error::TimedOut { waiting_for: "another writer", .. })));
        assert!(matches!(stopped_soon(|| bump(&*patient)), Some(Error::Interrupted)));
        Ok(())
    };
    holder.write(job).unwrap();
    bump(&*patient).unwrap();
    assert_eq!((runs, count(&*hasty, 1)), (1, 2));
}

#[test]
fn a_wait_for_a_free_connection_ends() {
    let Some(schema) = Schema::new() else { return };
    let [hasty, patient] =
        [Duration::from_millis(100), LONG].map(|timeout| schema.open_within("pool_size=1", timeout).unwrap());
    assert!(matches!(hasty.read(&mut |_| bump(&*hasty)), Err(Error::TimedOut { .. })));
    assert!(matches!(stopped_soon(|| patient.read(&mut |_| bump(&*patient))), Some(Error::Interrupted)));
}

#[test]
fn waiting_writers_leave_a_connection_for_reads() {
    let Some(schema) = Schema::new() else { return };
    let (holder, backend) = (schema.open("").unwrap(), schema.open("pool_size=3").unwrap());
    thread::scope(|scope| {
        let job = &mut |tables: &dyn Write| {
            increment(tables, 1)?;
            for _ in 0..6 {
                scope.spawn(|| bump(&*backend).unwrap());
            }
            thread::sleep(Duration::from_millis(300));
            assert_eq!(count(&*backend, 1), 0);
            Ok(())
        };
        holder.write(job).unwrap();
    });
    assert_eq!(count(&*backend, 1), 7);
}

#[test]
fn the_caller_can_stop_a_wait_for_an_answer_or_a_login() {
    let Some(schema) = Schema::new() else { return };
    let (proxy, through) = Proxy::start(&schema);
    let through = format!("{through}&connect_timeout=600");
    let backend = schema.open_within(&through, LONG).unwrap();
    proxy.is_frozen.store(true, Ordering::SeqCst);
    assert!(matches!(stopped_soon(|| get(&*backend, &key(1, 0))), Some(Error::Interrupted)));
    assert!(matches!(stopped_soon(|| schema.open_within(&through, LONG)), Some(Error::Interrupted)));
    proxy.is_frozen.store(false, Ordering::SeqCst);
    bump(&*backend).unwrap();
}

#[test]
fn a_commit_that_is_given_up_on_does_not_pass_for_undone() {
    let Some(schema) = Schema::new() else { return };
    let (proxy, through) = Proxy::start(&schema);
    let backend = schema.open_within(&through, LONG).unwrap();
    proxy.is_frozen.store(true, Ordering::SeqCst);
    let error = stopped_soon(|| put(&*backend, &key(1, 0), b"")).unwrap();
    proxy.is_frozen.store(false, Ordering::SeqCst);
    assert!(matches!(&error, Error::Database { reason } if reason.contains("may or may not")), "{error}");
}
