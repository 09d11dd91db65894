//! Places to keep a store, and conversations to keep in it.

mod records;
mod site;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

pub use records::*;
use serde_json::Value;
pub use site::*;

/// Says that a test cannot run, unless skips are forbidden.
pub fn skip(reason: &str) {
    assert!(std::env::var("TURNTREE_NO_SKIP").as_deref() != Ok("1"), "{reason}");
    // Straight to the stream, because the harness hides what a passing test prints.
    _ = writeln!(std::io::stderr(), "SKIPPED: {reason}");
}

/// A file or directory of the outside data, if that is at hand.
pub fn shared(name: &str) -> Option<PathBuf> {
    let path = std::env::var_os("TURNTREE_SHARED").map(|root| Path::new(&root).join(name));
    if path.is_none() {
        skip("a test on outside data, which TURNTREE_SHARED locates");
    }
    path
}

/// How many rounds a test runs: `usual`, unless the variable asks for a soak.
pub fn rounds(variable: &str, usual: usize) -> usize {
    std::env::var(variable).map_or(usual, |rounds| rounds.parse().unwrap())
}

pub fn sample_history() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("examples/history")
}

pub fn read_json(path: impl AsRef<Path>) -> Value {
    value(&turntree::Json::from_slice(&std::fs::read(path).unwrap()).unwrap())
}

pub fn value(json: &turntree::Json) -> Value {
    json.to_serde().unwrap()
}

/// Every file under a directory, with its bytes.
pub fn files(directory: &Path) -> Vec<(PathBuf, Vec<u8>)> {
    let mut paths: Vec<PathBuf> = directory.read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    let read = |path: PathBuf| {
        if path.is_dir() { files(&path) } else { vec![(path.clone(), std::fs::read(path).unwrap())] }
    };
    paths.into_iter().flat_map(read).collect()
}

pub fn turntree(arguments: &[&dyn AsRef<std::ffi::OsStr>]) -> Output {
    Command::new(env!("CARGO_BIN_EXE_turntree")).args(arguments).output().unwrap()
}

/// A process that runs one `#[ignore]`d test of this binary.
pub fn child(test: &str) -> Command {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args([test, "--exact", "--ignored", "--nocapture", "--quiet"]);
    command
}

/// SplitMix64, for tests that are the same on every run.
pub struct Random(pub u64);

impl Random {
    pub fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        ((mixed ^ mixed >> 31) % bound as u64) as usize
    }

    pub fn bytes(&mut self, len: usize) -> Vec<u8> {
        (0..len).map(|_| self.below(256) as u8).collect()
    }

    /// Made-up words, which compress about as well as prose.
    pub fn words(&mut self, count: usize) -> String {
        let word = |_| {
            let common = self.below(3000) + 1;
            let mut letters = Random(self.below(common) as u64);
            (0..2 + letters.below(6))
                .map(|_| char::from(b"etaoinshrdlucmfw"[letters.below(16)]))
                .collect::<String>()
        };
        (0..count).map(word).collect::<Vec<_>>().join(" ")
    }
}
