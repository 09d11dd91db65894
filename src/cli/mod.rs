//! The `turntree` command, which the Python package installs too.

mod args;
mod delete;
mod key;
mod prose;
mod quantity;
mod read;
mod relocate;
mod show;
mod signals;
mod terminal;
mod transfer;
mod upkeep;

use std::ffi::OsString;
use std::io::{self, BufWriter, Write};

use clap::{CommandFactory, Parser};

use crate::{Error, OpenOptions, Store};
use args::{Cli, Command, Place};

/// The exit statuses, as `--help` lists them.
mod status {
    pub(super) const OK: u8 = 0;
    pub(super) const SOME_FAILED: u8 = 1;
    pub(super) const USAGE: u8 = 2;
    pub(super) const NOT_FOUND: u8 = 3;
    pub(super) const DAMAGED: u8 = 4;
    pub(super) const STORAGE: u8 = 5;
    pub(super) const REFUSED: u8 = 6;
}

enum Failure {
    Store(Error),
    Output(io::Error),
    Stated(u8, String),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Store(error)
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::Output(error)
    }
}

/// A command's exit status.
type Exit<T = u8> = Result<T, Failure>;
type Out<'a> = &'a mut dyn Write;

/// Runs the command with these arguments, the first of which is its name. Returns the exit status.
pub fn run(arguments: impl IntoIterator<Item = impl Into<OsString> + Clone>) -> u8 {
    let arguments: Vec<OsString> = arguments.into_iter().map(Into::into).collect();
    let command = match Cli::try_parse_from(&arguments) {
        Ok(cli) => cli.command,
        Err(error) if error.use_stderr() => {
            terminal::without_passwords(&error.render().to_string(), &arguments)
                .lines()
                .for_each(terminal::complain);
            return status::USAGE;
        }
        Err(help) => return help.print().map_or(status::OK, |()| status::OK),
    };
    let mut out = BufWriter::with_capacity(1 << 16, io::stdout().lock());
    let exit = dispatch(command, &mut out);
    let flushed = out.flush();
    let (status, message) = match exit.and_then(|status| Ok(ignore_closed_pipe(flushed).map(|()| status)?)) {
        Ok(status) => return status,
        Err(Failure::Output(error)) if is_closed_pipe(&error) => return status::OK,
        Err(Failure::Store(Error::Io { source, .. })) if is_closed_pipe(&source) => return status::OK,
        Err(Failure::Output(error)) => (status::STORAGE, format!("cannot write the output: {error}")),
        Err(Failure::Store(error @ (Error::MissingKey { .. } | Error::NotEncrypted { .. }))) => {
            (status::REFUSED, format!("{error}; {}", key::HINT))
        }
        Err(Failure::Store(error)) => (status_of(&error), error.to_string()),
        Err(Failure::Stated(status, message)) => (status, message),
    };
    terminal::complain(&format!("turntree: {}", terminal::without_passwords(&message, &arguments)));
    status
}

fn dispatch(command: Command, out: Out<'_>) -> Exit {
    match command {
        Command::Import(args) => transfer::import(&args, out),
        Command::Export(args) => transfer::export(&args, out),
        Command::Copy(args) => transfer::copy(&args, out),
        Command::Downgrade(args) => transfer::downgrade(&args, out),
        Command::List(args) => read::list(&args, out),
        Command::Partitions(args) => read::partitions(&args, out),
        Command::Get(args) => read::get(&args, out),
        Command::Turns(args) => read::turns(&args, out),
        Command::Transcript(args) => read::transcript(&args, out),
        Command::Show(args) => show::show(&args, out),
        Command::Search(args) => read::search(&args, out),
        Command::Move(args) => relocate::relocate(&args, out),
        Command::Delete(args) => delete::delete(&args, out),
        Command::Prune(args) => delete::prune(&args, out),
        Command::Stats(args) => upkeep::stats(&args, out),
        Command::Verify(args) => upkeep::verify(&args, out),
        Command::Compact(args) => signals::tidily(|| upkeep::compact(&args, out)),
        Command::Backup(args) => signals::tidily(|| upkeep::backup(&args, out)),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "turntree", &mut script);
            Ok(out.write_all(&script).map(|()| status::OK)?)
        }
    }
}

fn is_closed_pipe(error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::BrokenPipe
}

/// For output whose loss must not hide a failing status.
fn ignore_closed_pipe(written: io::Result<()>) -> io::Result<()> {
    written.or_else(|error| if is_closed_pipe(&error) { Ok(()) } else { Err(error) })
}

fn status_of(error: &Error) -> u8 {
    match error {
        Error::ConversationNotFound { .. }
        | Error::NothingSelected
        | Error::NodeNotFound { .. }
        | Error::StoreNotFound { .. } => status::NOT_FOUND,
        Error::Io { source, .. } if source.kind() == io::ErrorKind::NotFound => status::NOT_FOUND,
        Error::Io { source, .. } if source.kind() == io::ErrorKind::AlreadyExists => status::REFUSED,
        Error::Corrupt { .. } => status::DAMAGED,
        Error::Io { .. }
        | Error::Database { .. }
        | Error::TimedOut { .. }
        | Error::NotAStore { .. }
        | Error::NewerFormat { .. } => status::STORAGE,
        _ => status::REFUSED,
    }
}

impl Place {
    /// What applies to every store that the command opens.
    fn options(&self) -> crate::Result<OpenOptions> {
        Ok(Store::options().timeout(self.timeout).key(key::given(self.key_file.as_deref())?))
    }

    /// Opens a store that exists.
    fn open(&self) -> crate::Result<Store> {
        let mut options = self.options()?.create(false);
        if let Some(directory) = &self.legacy_dir {
            directory.metadata().map_err(|error| Error::io(directory, error))?;
            options = options.legacy_dir(directory);
        }
        options.open(&self.store)
    }
}
