//! Where the system's `psql` looks for the server's socket, the service file and the root certificates.
//!
//! Distributions compile their own paths into libpq and OpenSSL. The copies built in here have their makers'
//! defaults, which are under `/tmp` and `/usr/local`.

use std::env;
use std::path::Path;

use super::libpq::{self, Outcome, Parameters};

/// That of every Linux distribution.
pub(super) const SOCKET_DIRECTORY: &str = "/var/run/postgresql";

/// Debian's, that of PostgreSQL's own RPMs, and Fedora's.
const CONFIGURATION_DIRECTORIES: [&str; 3] = ["/etc/postgresql-common", "/etc/sysconfig/pgsql", "/etc"];

/// Completes parameters as the system's libpq would.
pub(super) fn complete(given: &Parameters) -> Outcome<Parameters> {
    given.completed().or_else(|message| {
        let mut directories = CONFIGURATION_DIRECTORIES.into_iter().map(Path::new);
        match directories.find(|directory| directory.join("pg_service.conf").exists()) {
            Some(directory) if message.contains("definition of service") => {
                if env::var_os("PGSYSCONFDIR").is_none() {
                    libpq::set_configuration_directory(directory);
                }
                given.completed()
            }
            _ => Err(message),
        }
    })
}

/// The parameters for one connection. Files are looked up each time, so that a rotated password takes effect.
pub(super) fn with_paths(parameters: &Parameters, socket_directory: &str) -> Outcome<Parameters> {
    let mut parameters = parameters.clone();
    let has_no_host = parameters.get("host").is_empty() && parameters.get("hostaddr").is_empty();
    if has_no_host && Path::new(socket_directory).is_dir() {
        // In the password file, `localhost` stands for the default socket only.
        let password = parameters.password()?;
        parameters.set("password", password);
        parameters.set("host", socket_directory);
    }
    // Completion has made `sslmode` verify-full, so a file of the same roots checks the same.
    if parameters.get("sslrootcert") == "system"
        && env::var_os("SSL_CERT_DIR").is_none()
        && let Some(roots) = openssl_probe::probe().cert_file
    {
        parameters.set("sslrootcert", roots.as_os_str().as_encoded_bytes());
    }
    Ok(parameters)
}
