//! A location, read and completed by libpq, and the parameters that are turntree's own.
//!
//! A mistyped location can put part of its password in any field, so errors here never quote it.

use std::num::NonZeroUsize;
use std::path::Path;
use std::time::Duration;

use super::libpq::Parameters;
use super::system;
use crate::{Error, Result};

/// Stands for "no limit", and still fits the server's timeouts in milliseconds.
const LONGEST_TIMEOUT: Duration = Duration::from_secs(20 * 24 * 60 * 60);

/// A short timeout is meant for locks, and must leave the server time to answer at all.
const SHORTEST_ANSWER_TIMEOUT: Duration = Duration::from_secs(1);

/// Has no `Debug`, because it holds the password.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct Settings {
    /// Complete, so that a later change to the environment does not lead to another database.
    pub(super) parameters: Parameters,
    /// The longest wait for a lock or a free connection.
    pub(super) timeout: Duration,
    /// How long to keep trying through an outage.
    pub(super) outage_timeout: Duration,
    /// How long a writer may say nothing before the server takes it for dead, and undoes its transaction.
    pub(super) idle_timeout: Duration,
    pub(super) pool_size: usize,
}

/// The parameters of a URL that libpq does not know.
#[derive(Default)]
struct Own {
    socket_timeout: Option<Duration>,
    pool_size: Option<NonZeroUsize>,
}

fn invalid(reason: impl std::fmt::Display) -> Error {
    Error::operation(format!("invalid PostgreSQL location: {reason}"))
}

/// libpq's complaint, without what it quotes.
fn refused(message: String) -> Error {
    match (message.find('"'), message.rfind('"')) {
        (Some(first), Some(last)) => invalid(format!("{}\"…{}", &message[..first], &message[last..])),
        _ => invalid(message),
    }
}

fn number<T: std::str::FromStr>(name: &str, value: &str) -> Result<T> {
    value.trim().parse().map_err(|_| invalid(format!("{name} is not a whole number in range")))
}

fn seconds(name: &str, value: &str) -> Result<Duration> {
    Ok(match number::<i64>(name, value)? {
        ..=0 => LONGEST_TIMEOUT,
        seconds => Duration::from_secs(seconds.unsigned_abs()).min(LONGEST_TIMEOUT),
    })
}

/// Takes our own parameters out of a URL, given from after its scheme, and returns the URL for libpq.
fn url_for_libpq(rest: &str, own: &mut Own) -> Result<String> {
    let host_start = rest.find(['@', '/']).filter(|&at| rest[at..].starts_with('@')).map_or(0, |at| at + 1);
    let (login, rest) = rest.split_at(host_start);
    let (address, query) = rest.split_once('?').unwrap_or((rest, ""));
    if address.contains('@') {
        return Err(invalid("write @ as %40 and / as %2F in a password or a name"));
    }
    let mut pairs = Vec::new();
    for pair in query.split('&').filter(|pair| !pair.is_empty()) {
        match pair.split_once('=').unwrap_or((pair, "")) {
            (name @ "socket_timeout", value) => own.socket_timeout = Some(seconds(name, value)?),
            (name @ "pool_size", value) => own.pool_size = Some(number(name, value)?),
            // libpq wants these escaped, even in `options=-csearch_path=NAME`.
            (name, value) => pairs.push(format!("{name}={}", value.replace('=', "%3D").replace(' ', "%20"))),
        }
    }
    Ok(format!("postgresql://{login}{address}?{}", pairs.join("&")))
}

/// Refuses a password that has strayed into a field which messages show.
fn check_shown_fields(parameters: &Parameters) -> Result<()> {
    let is_stray = |name| parameters.get(name).to_ascii_lowercase().contains("password=");
    if ["host", "hostaddr", "user", "dbname"].into_iter().any(is_stray) {
        return Err(invalid("a name runs on into the password; check the separators, and write @ as %40"));
    }
    let ports = parameters.get("port");
    ports
        .split(',')
        .filter(|port| !port.is_empty())
        .try_for_each(|port| number::<u16>("the port", port).map(drop))
}

impl Settings {
    pub(super) fn parse(location: &Path, timeout: Duration) -> Result<Self> {
        let text = location.to_str().ok_or_else(|| invalid("it is not UTF-8"))?;
        let is_scheme = |word: &str| word.bytes().all(|byte| byte.is_ascii_alphabetic());
        let mut own = Own::default();
        let given = match text.split_once("://") {
            Some((scheme, rest)) if is_scheme(scheme) => Parameters::parse(&url_for_libpq(rest, &mut own)?),
            _ => Parameters::parse(text),
        };
        let mut parameters = given.and_then(|given| system::complete(&given)).map_err(refused)?;
        check_shown_fields(&parameters)?;
        for (name, default) in [
            ("connect_timeout", "10"),
            ("fallback_application_name", "turntree"),
            // Keeps firewalls from silently forgetting an idle connection.
            ("keepalives_idle", "60"),
            // libpq would take these from the environment of the moment.
            ("host", ""),
            ("hostaddr", ""),
        ] {
            if parameters.get(name).is_empty() {
                parameters.set(name, default);
            }
        }
        let timeout = own.socket_timeout.unwrap_or(timeout).min(LONGEST_TIMEOUT);
        Ok(Self {
            outage_timeout: seconds("connect_timeout", &parameters.get("connect_timeout"))?.min(timeout),
            // Less than the default timeout, so that a writer outwaits one that froze.
            idle_timeout: own.socket_timeout.unwrap_or(Duration::from_secs(30)) * 8 / 10,
            pool_size: own.pool_size.map_or(16, NonZeroUsize::get),
            timeout,
            parameters,
        })
    }

    /// The longest that the server may stay silent.
    pub(super) fn answer_timeout(&self) -> Duration {
        self.timeout.max(SHORTEST_ANSWER_TIMEOUT)
    }

    /// Names the store in messages.
    pub(super) fn location(&self) -> String {
        let [host, address, ports, user, database] =
            ["host", "hostaddr", "port", "user", "dbname"].map(|name| self.parameters.get(name));
        let hosts = if host.is_empty() { address } else { host };
        let server = |(host, port): (&str, &str)| {
            let port = if port.is_empty() { "5432" } else { port };
            if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") }
        };
        let servers: Vec<_> = hosts.split(',').zip(ports.split(',').cycle()).map(server).collect();
        format!("postgresql://{user}@{}/{database}", servers.join(","))
    }
}
