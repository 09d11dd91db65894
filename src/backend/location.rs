//! Tells a file's path from a database's connection string, which must never become a file's name.

use std::path::Path;

use crate::Error;

/// Settings that mark a connection string, in libpq's `key=value` form or in ODBC's and .NET's.
const KEYS: [&str; 14] = [
    "host", "hostaddr", "port", "dbname", "service", "user", "password", "sslmode", "server", "source",
    "database", "dsn", "uid", "pwd",
];

/// What a location names.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Kind {
    File,
    /// One of libpq's two forms: a URL, or `key=value` pairs.
    Postgres,
    /// Some other connection string.
    Foreign,
}

/// Whether a location is a connection string rather than a file's path. That includes the strings which
/// [`Store::open`](crate::Store::open) refuses, such as `jdbc:postgresql://…`.
pub fn is_database(location: impl AsRef<Path>) -> bool {
    kind(location.as_ref()) != Kind::File
}

/// A location as it may be shown or logged: never with a password.
pub fn display_location(location: impl AsRef<Path>) -> String {
    let location = location.as_ref();
    match kind(location) {
        Kind::File => location.display().to_string(),
        #[cfg(feature = "postgres")]
        Kind::Postgres => super::postgres::name(location).unwrap_or_else(|_| "a connection string".into()),
        _ => "a connection string".into(),
    }
}

pub(super) fn kind(location: &Path) -> Kind {
    let text = location.to_string_lossy();
    let lowercase = text.to_ascii_lowercase();
    if lowercase.starts_with("postgresql://") || lowercase.starts_with("postgres://") {
        Kind::Postgres
    } else if has_pairs(&lowercase) {
        if is_libpq_pairs(&text) { Kind::Postgres } else { Kind::Foreign }
    } else if is_like_a_url(&lowercase) || lowercase.contains("password=") {
        Kind::Foreign
    } else {
        Kind::File
    }
}

pub(super) fn foreign() -> Error {
    Error::operation(
        "the location looks like a connection string, but is not one that PostgreSQL reads; write \
        postgresql://user@host/database or host=… dbname=…, with nothing before it and no quotes around it",
    )
}

/// The word before each `=`.
fn keys(text: &str) -> impl Iterator<Item = &str> {
    let is_separator = |character: char| character.is_whitespace() || ";:\"'".contains(character);
    text.match_indices('=').filter_map(move |(at, _)| text[..at].trim_end().rsplit(is_separator).next())
}

fn has_pairs(text: &str) -> bool {
    // As in `user=ada/chats.turntree`. A host, though, may be a socket's directory.
    let is_directory = keys(text).count() == 1 && text.contains(['/', '\\']) && !text.contains("host");
    !is_directory && keys(text).any(|key| KEYS.contains(&key))
}

fn is_libpq_pairs(text: &str) -> bool {
    let first = text.split('=').next().unwrap_or_default().trim();
    let is_pair = |part: &str| {
        part.split_once('=').is_some_and(|(key, _)| KEYS.contains(&&*key.trim().to_ascii_lowercase()))
    };
    first.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'_')
        && !text.split(';').skip(1).any(is_pair)
}

/// Also a URL that lost a slash by passing through a path type, or that lacks its scheme.
fn is_like_a_url(text: &str) -> bool {
    let first = text.split(['/', '\\']).next().unwrap_or_default();
    // One letter and a colon name a drive.
    let after_drive = |at: usize| at > 1;
    let has_scheme = first.ends_with(':') && after_drive(first.len() - 1);
    let has_login = first.find(':').is_some_and(|at| after_drive(at) && first[at..].contains('@'));
    has_scheme
        || has_login
        || text.match_indices("://").any(|(at, _)| after_drive(at))
        || ["postgresql:/", "postgres:/"].iter().any(|scheme| text.contains(scheme))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_are_files() {
        for path in [
            "chats.turntree",
            "/srv/my chats/a=b.turntree",
            "user=ada/chats.turntree",
            "/data/host=web1/chats",
            "./host=db",
            "C:\\chats",
            "C://chats",
            "ada@example.com/chats",
            "backup-12:30.turntree",
            "",
        ] {
            assert!(!is_database(path), "{path}");
            assert_eq!(display_location(path), path);
        }
    }

    #[test]
    fn both_of_libpqs_forms_are_recognised() {
        for location in [
            "postgresql://app:hunter2@db/chats",
            "POSTGRES://db?password=hunter2",
            "host=db user=app password=hunter2",
            " dbname = chats password = 'hunter2; x'",
            "connect_timeout=3 host=db",
            "host=/run/pg",
            "service=chats",
        ] {
            assert_eq!(kind(location.as_ref()), Kind::Postgres, "{location}");
            assert!(!display_location(location).contains("hunter2"), "{location}");
        }
    }

    #[test]
    fn other_connection_strings_are_refused_without_their_password() {
        for location in [
            "jdbc:postgresql://db/chats?user=app&password=hunter2",
            "postgresql+psycopg://app:hunter2@db/chats",
            "mysql://app:hunter2@db/chats",
            "Host=db;Username=app;Password=hunter2",
            "host=db;user=app;password=hunter2",
            "Driver={PostgreSQL};Server=db;Uid=app;Pwd=hunter2;",
            "pgsql:host=db;password=hunter2",
            "\"postgresql://app:hunter2@db/chats\"",
            "'host=db password=hunter2'",
            " postgresql://app:hunter2@db/chats",
            "DATABASE_URL=postgresql://app:hunter2@db/chats",
            "postgresql:/app:hunter2@db/chats",
            "/srv/app/postgresql:/app:hunter2@db/chats",
            "/srv/app/host=db password=hunter2",
            "app:hunter2@db/chats",
        ] {
            assert_eq!(kind(location.as_ref()), Kind::Foreign, "{location}");
            let error = crate::Store::open(location).unwrap_err();
            assert!(matches!(error, Error::InvalidOperation { .. }), "{location}");
            assert!(!format!("{error:?} {}", display_location(location)).contains("hunter2"));
        }
    }
}
