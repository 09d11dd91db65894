//! A connection URL, completed from the environment as libpq does.
//!
//! A mistyped URL can put part of its password in any field, so errors here never quote it.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use crate::{Error, Result};

/// Each parameter, and the environment variable that supplies it when the URL does not.
const PARAMETERS: [(&str, Option<&str>); 17] = [
    ("host", Some("PGHOST")),
    ("port", Some("PGPORT")),
    ("dbname", Some("PGDATABASE")),
    ("user", Some("PGUSER")),
    ("password", Some("PGPASSWORD")),
    ("passfile", Some("PGPASSFILE")),
    ("options", Some("PGOPTIONS")),
    ("application_name", Some("PGAPPNAME")),
    ("sslmode", Some("PGSSLMODE")),
    ("sslrootcert", Some("PGSSLROOTCERT")),
    ("sslcert", Some("PGSSLCERT")),
    ("sslkey", Some("PGSSLKEY")),
    ("channel_binding", Some("PGCHANNELBINDING")),
    ("target_session_attrs", Some("PGTARGETSESSIONATTRS")),
    ("connect_timeout", Some("PGCONNECT_TIMEOUT")),
    ("socket_timeout", None),
    ("pool_size", None),
];

/// Stands for "no limit", and still fits the server's timeouts in milliseconds.
const LONGEST_TIMEOUT: Duration = Duration::from_secs(20 * 24 * 60 * 60);

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum SslMode {
    Disable,
    Allow,
    Prefer,
    Require,
    VerifyCa,
    VerifyFull,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Binding {
    Disable,
    Prefer,
    Require,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Server {
    /// A name, an address, or the directory of a Unix socket.
    pub(super) host: String,
    pub(super) port: u16,
}

impl Server {
    pub(super) fn is_local_socket(&self) -> bool {
        self.host.starts_with('/')
    }
}

/// Has no `Debug`, because it holds the password.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct Settings {
    pub(super) servers: Vec<Server>,
    pub(super) database: String,
    pub(super) user: String,
    password: Option<String>,
    password_file: Option<PathBuf>,
    pub(super) options: Option<String>,
    pub(super) application_name: String,
    pub(super) ssl_mode: SslMode,
    pub(super) root_certificates: Option<PathBuf>,
    pub(super) client_certificate: Option<PathBuf>,
    pub(super) client_key: Option<PathBuf>,
    pub(super) channel_binding: Binding,
    pub(super) needs_primary: bool,
    pub(super) connect_timeout: Duration,
    pub(super) socket_timeout: Duration,
    pub(super) pool_size: usize,
}

fn invalid(reason: impl std::fmt::Display) -> Error {
    Error::operation(format!("invalid PostgreSQL URL: {reason}"))
}

fn decode(text: &str) -> Result<String> {
    match percent_encoding::percent_decode_str(text).decode_utf8() {
        Ok(text) if !text.contains('\0') => Ok(text.into_owned()),
        _ => Err(invalid("a percent escape is NUL or not UTF-8")),
    }
}

fn split_or_all(text: &str, separator: char) -> (&str, &str) {
    text.split_once(separator).unwrap_or((text, ""))
}

/// The parameters that a URL gives.
fn parameters(url: &str) -> Result<BTreeMap<&'static str, String>> {
    let rest = url.split_once("://").map_or(url, |(_, rest)| rest);
    let is_query = |text: &str| split_or_all(text, '?').1.contains('=');
    let (credentials, rest) = match split_or_all(rest, '/').0.rfind('@') {
        Some(at) if !is_query(&rest[..at]) => (&rest[..at], &rest[at + 1..]),
        _ => ("", rest),
    };
    let (user, password) = split_or_all(credentials, ':');
    let (rest, query) = split_or_all(rest, '?');
    let (servers, database) = split_or_all(rest, '/');
    if database.contains('@') {
        return Err(invalid("write / as %2F in a password, and @ as %40 in a database name"));
    }
    let (hosts, ports): (Vec<_>, Vec<_>) = servers
        .split(',')
        .map(|server| match server.strip_prefix('[').and_then(|server| server.split_once(']')) {
            Some((address, port)) => (address, port.strip_prefix(':').unwrap_or(port)),
            None => split_or_all(server, ':'),
        })
        .unzip();
    if hosts.iter().any(|host| host.starts_with('[')) {
        return Err(invalid("an IPv6 address lacks its ]"));
    }

    let mut given = BTreeMap::new();
    let (hosts, ports) = (hosts.join(","), ports.join(","));
    for (name, value) in
        [("user", user), ("password", password), ("host", &hosts), ("port", &ports), ("dbname", database)]
    {
        given.insert(name, decode(value)?);
    }
    for (position, pair) in (1..).zip(query.split('&').filter(|pair| !pair.is_empty())) {
        let (name, value) = split_or_all(pair, '=');
        let known = PARAMETERS.map(|(known, _)| known);
        let Some(name) = known.into_iter().find(|known| *known == name) else {
            return Err(invalid(format!("parameter {position} is not one of {}", known.join(", "))));
        };
        given.insert(name, decode(value)?);
    }
    given.retain(|_, value| !value.is_empty());
    Ok(given)
}

fn choice<T: Copy>(name: &str, value: &str, choices: &[(&str, T)]) -> Result<T> {
    choices.iter().find(|(word, _)| *word == value).map(|(_, choice)| *choice).ok_or_else(|| {
        let words: Vec<_> = choices.iter().map(|(word, _)| *word).collect();
        invalid(format!("{name} must be one of {}", words.join(", ")))
    })
}

fn number<T: std::str::FromStr>(name: &str, value: &str) -> Result<T> {
    value.parse().map_err(|_| invalid(format!("{name} is not a whole number in range")))
}

fn servers(hosts: &str, ports: &str) -> Result<Vec<Server>> {
    let (hosts, ports): (Vec<_>, Vec<_>) = (hosts.split(',').collect(), ports.split(',').collect());
    if ports.len() != 1 && ports.len() != hosts.len() {
        return Err(invalid("give one port, or one for each host"));
    }
    let default_host = match "/var/run/postgresql" {
        _ if !cfg!(unix) => "localhost",
        directory if std::path::Path::new(directory).is_dir() => directory,
        _ => "/tmp",
    };
    let server = |(host, port): (&str, &&str)| {
        Ok(Server {
            host: if host.is_empty() { default_host } else { host }.to_owned(),
            port: if port.is_empty() { 5432 } else { number("the port", port)? },
        })
    };
    hosts.into_iter().zip(ports.iter().cycle()).map(server).collect()
}

impl Settings {
    pub(super) fn parse(url: &str, environment: impl Fn(&str) -> Option<String>) -> Result<Self> {
        let environment = |name: &str| environment(name).filter(|value| !value.is_empty());
        let mut given = parameters(url)?;
        for (name, variable) in PARAMETERS {
            if let Some(value) = variable.and_then(environment) {
                given.entry(name).or_insert(value);
            }
        }
        let text = |name: &str, default: &str| given.get(name).map_or(default, String::as_str).to_owned();
        let timeout = |name: &str, default: &str| match number(name, &text(name, default))? {
            0 => Ok::<_, Error>(LONGEST_TIMEOUT),
            seconds => Ok(Duration::from_secs(seconds).min(LONGEST_TIMEOUT)),
        };
        let file = |name: &str, unix: &str, windows: &str| {
            let (home, default) = if cfg!(windows) { ("APPDATA", windows) } else { ("HOME", unix) };
            let default =
                || Some(PathBuf::from(environment(home)?).join(default)).filter(|path| path.exists());
            given.get(name).map(PathBuf::from).or_else(default)
        };
        let ssl_file =
            |name, default| file(name, &format!(".postgresql/{default}"), &format!("postgresql/{default}"));

        let system_roots = text("sslrootcert", "") == "system";
        let ssl_modes = [
            ("disable", SslMode::Disable),
            ("allow", SslMode::Allow),
            ("prefer", SslMode::Prefer),
            ("require", SslMode::Require),
            ("verify-ca", SslMode::VerifyCa),
            ("verify-full", SslMode::VerifyFull),
        ];
        let ssl_mode = text("sslmode", if system_roots { "verify-full" } else { "prefer" });
        let ssl_mode = choice("sslmode", &ssl_mode, &ssl_modes)?;
        if system_roots && ssl_mode != SslMode::VerifyFull {
            return Err(invalid("sslrootcert=system needs sslmode=verify-full"));
        }
        let bindings =
            [("disable", Binding::Disable), ("prefer", Binding::Prefer), ("require", Binding::Require)];
        let targets = [("any", false), ("read-write", true), ("primary", true)];
        let servers = servers(&text("host", ""), &text("port", ""))?;
        let user = given
            .get("user")
            .cloned()
            .or_else(|| ["USER", "LOGNAME", "USERNAME"].into_iter().find_map(environment));
        let user = user.ok_or_else(|| invalid("it names no user, and PGUSER is not set"))?;
        Ok(Self {
            servers,
            database: text("dbname", &user),
            user,
            password: given.get("password").cloned(),
            password_file: file("passfile", ".pgpass", "postgresql/pgpass.conf"),
            options: given.get("options").cloned(),
            application_name: text("application_name", "turntree"),
            ssl_mode,
            root_certificates: ssl_file("sslrootcert", "root.crt"),
            client_certificate: ssl_file("sslcert", "postgresql.crt"),
            client_key: ssl_file("sslkey", "postgresql.key"),
            channel_binding: choice("channel_binding", &text("channel_binding", "prefer"), &bindings)?,
            needs_primary: choice("target_session_attrs", &text("target_session_attrs", "any"), &targets)?,
            connect_timeout: timeout("connect_timeout", "10")?,
            socket_timeout: timeout("socket_timeout", "30")?,
            pool_size: number::<std::num::NonZeroUsize>("pool_size", &text("pool_size", "16"))?.get(),
        })
    }

    /// Names the store in messages.
    pub(super) fn location(&self) -> String {
        let server = |Server { host, port }: &Server| {
            if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") }
        };
        let servers: Vec<_> = self.servers.iter().map(server).collect();
        format!("postgresql://{}@{}/{}", self.user, servers.join(","), self.database)
    }

    /// The password file is read for each connection, so that a rotated password takes effect.
    pub(super) fn password(&self, server: &Server) -> Option<String> {
        self.password.clone().or_else(|| {
            let path = self.password_file.as_ref()?;
            #[cfg(unix)]
            if std::os::unix::fs::MetadataExt::mode(&path.metadata().ok()?) & 0o077 != 0 {
                return None;
            }
            let port = server.port.to_string();
            std::fs::read_to_string(path).ok()?.lines().filter(|line| !line.starts_with('#')).find_map(
                |line| {
                    let [host, rest @ .., password] = <[String; 5]>::try_from(password_fields(line)).ok()?;
                    let fits = |field: &String, wanted: &String| field == "*" || field == wanted;
                    let host_fits =
                        fits(&host, &server.host) || (server.is_local_socket() && host == "localhost");
                    let rest_fits =
                        rest.iter().zip([&port, &self.database, &self.user]).all(|(a, b)| fits(a, b));
                    (host_fits && rest_fits).then_some(password)
                },
            )
        })
    }
}

/// Splits a line of a password file at its unescaped colons.
fn password_fields(line: &str) -> Vec<String> {
    let (mut fields, mut field) = (Vec::new(), String::new());
    let mut characters = line.chars();
    while let Some(character) = characters.next() {
        match character {
            ':' => fields.push(std::mem::take(&mut field)),
            '\\' => field.push(characters.next().unwrap_or('\\')),
            other => field.push(other),
        }
    }
    fields.push(field);
    fields.truncate(5);
    fields
}
