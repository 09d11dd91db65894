//! Logs in with the same location, environment and files as `psql`, and expects the same outcome.

use std::fs;
use std::panic::AssertUnwindSafe;
use std::process::Command;
use std::time::Duration;

use super::super::connection::Connection;
use super::super::settings::Settings;
use super::{Schema, control, outcome, psql, server_directory};

const SESSION: &str = "SELECT concat(CASE WHEN ssl THEN 'tls' ELSE 'plain' END, ' ', current_database())
    FROM pg_stat_ssl WHERE pid = pg_backend_pid()";

const ENCRYPTED: Option<&str> = Some("tls postgres");
const PLAIN: Option<&str> = Some("plain postgres");
const REFUSED: Option<&str> = None;

/// Our half of a comparison, in a process of its own for the sake of its environment.
#[test]
#[ignore = "the other tests run it"]
fn log_in() {
    let Ok(location) = fs::read_to_string("location") else { return };
    let settings = Settings::parse(location.as_ref(), Duration::from_secs(30)).unwrap();
    let mut connection = Connection::open(&settings).unwrap();
    connection.queue(SESSION, &[]).unwrap();
    let print = &mut |row: &[&[u8]]| {
        println!("<{}>", String::from_utf8_lossy(row[0]));
        Ok(())
    };
    connection.run(print).unwrap();
}

/// A home directory, from which the test server is the default.
struct Client {
    home: tempfile::TempDir,
    port: u16,
    password: String,
}

impl Client {
    fn new(schema: &Schema) -> Self {
        let client = Self {
            home: tempfile::tempdir().unwrap(),
            port: schema.port(),
            password: schema.settings().parameters.get("password"),
        };
        fs::create_dir(client.home.path().join(".postgresql")).unwrap();
        client.write("ca.crt", fs::read(format!("{}/ca.crt", server_directory())).unwrap());
        client
    }

    /// Only its owner can read the file.
    fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        let file = tempfile::NamedTempFile::new_in(&self.home).unwrap();
        fs::write(&file, contents).unwrap();
        file.persist(self.home.path().join(name)).unwrap();
    }

    fn openssl(&self, arguments: &str) {
        outcome(Command::new("openssl").current_dir(&self.home).args(arguments.split_whitespace())).unwrap();
    }

    /// `variables` are `NAME=value` words. No test reaches any server but ours.
    fn run(&self, command: &mut Command, variables: &str) -> Result<String, String> {
        command.current_dir(&self.home).env_clear().env("HOME", self.home.path());
        command.envs([("PGHOST", "127.0.0.1"), ("PGUSER", "turntree"), ("PGDATABASE", "postgres")]);
        command.env("PGPORT", self.port.to_string()).env("PGPASSWORD", &self.password);
        outcome(command.envs(variables.split_whitespace().filter_map(|pair| pair.split_once('='))))
    }

    #[track_caller]
    fn expect_of_ours(&self, location: &str, variables: &str, expected: Option<&str>) {
        let mut command = Command::new(std::env::current_exe().unwrap());
        command.args(["--ignored", "--nocapture", "login::log_in"]);
        self.write("location", location);
        let ours = self.run(&mut command, variables);
        let session = ours.as_deref().ok().and_then(|printed| printed.split(['<', '>']).nth(1));
        assert_eq!(session, expected, "{location} with {variables}: {ours:?}");
    }

    #[track_caller]
    fn expect(&self, location: &str, variables: &str, expected: Option<&str>) {
        let theirs = self.run(psql().args([location, "-c", SESSION]), variables);
        assert_eq!(theirs.as_deref().ok(), expected, "psql {location} with {variables}: {theirs:?}");
        self.expect_of_ours(location, variables, expected);
    }

    /// For what libpq 16 added.
    #[track_caller]
    fn expect_of_recent(&self, location: &str, variables: &str, expected: Option<&str>) {
        let version: u32 = self.run(psql().args(["-c", "\\echo :VERSION_NUM"]), "").unwrap().parse().unwrap();
        let expect = if version >= 160_000 { Self::expect } else { Self::expect_of_ours };
        expect(self, location, variables, expected);
    }

    /// Makes `NAME.key` and `NAME.crt`, signed by `AUTHORITY.key`. With no extensions, it is X.509 v1 where
    /// OpenSSL still makes those.
    fn issue(&self, name: &str, subject: &str, authority: &str, key: &str, extensions: &str) {
        self.openssl(&format!(
            "req -new -nodes -newkey {key} -subj /CN={subject} -keyout {name}.key -out request"
        ));
        self.write("extensions", extensions);
        let extend = if extensions.is_empty() { "" } else { "-extfile extensions" };
        self.openssl(&format!(
            "x509 -req -in request -CA {authority}.crt -CAkey {authority}.key -CAcreateserial {extend} -out {name}.crt"
        ));
    }

    /// Runs `test` while the server shows `NAME.crt`, and has more login rules and settings.
    fn with_server(&self, name: &str, rules: &str, settings: &str, test: impl FnOnce()) {
        let directory = server_directory();
        let read = |name: String| fs::read(self.home.path().join(name)).unwrap();
        let paths = ["server.crt", "server.key", "data/pg_hba.conf", "data/postgresql.conf"];
        let old = paths.map(|path| fs::read(format!("{directory}/{path}")).unwrap());
        let new = [
            read(format!("{name}.crt")),
            read(format!("{name}.key")),
            [rules.as_bytes(), &old[2]].concat(),
            [&old[3], settings.as_bytes()].concat(),
        ];
        let apply = |contents: &[Vec<u8>; 4]| {
            for (path, contents) in paths.iter().zip(contents) {
                fs::write(format!("{directory}/{path}"), contents).unwrap();
            }
            control("restart");
        };
        apply(&new);
        let result = std::panic::catch_unwind(AssertUnwindSafe(test));
        apply(&old);
        assert!(result.is_ok());
    }

    fn new_authority(&self, name: &str, options: &str) {
        self.openssl(&format!(
            "req -x509 -nodes -newkey {P256} -subj /CN={name} -keyout {name}.key -out {name}.crt {options}"
        ));
    }
}

const P256: &str = "ec -pkeyopt ec_paramgen_curve:P-256";

#[test]
fn ssl_modes() {
    let Some(schema) = Schema::new() else { return };
    let client = Client::new(&schema);
    client.new_authority("stranger", "");
    for (parameters, expected) in [
        ("", ENCRYPTED),
        ("sslmode=disable", PLAIN),
        ("sslmode=allow", PLAIN),
        ("sslmode=require&channel_binding=require", ENCRYPTED),
        ("sslmode=disable&channel_binding=require", REFUSED),
        ("sslmode=prefer&sslrootcert=stranger.crt", PLAIN),
        ("sslmode=require&sslrootcert=stranger.crt", REFUSED),
        ("sslmode=verify-ca", REFUSED),
        ("sslmode=verify-ca&sslrootcert=ca.crt", ENCRYPTED),
        ("sslmode=verify-ca&sslrootcert=stranger.crt", REFUSED),
        ("sslmode=verify-full&sslrootcert=ca.crt", REFUSED),
        ("sslmode=verify-full&sslrootcert=ca.crt&host=localhost", ENCRYPTED),
        (&format!("sslmode=require&host={}", server_directory()), PLAIN),
    ] {
        client.expect(&format!("postgresql://?{parameters}"), "", expected);
    }
    let system = "postgresql://?sslrootcert=system";
    client.expect_of_recent(system, "PGHOST=localhost", REFUSED);
    client.expect_of_recent(system, "PGHOST=localhost SSL_CERT_FILE=ca.crt", ENCRYPTED);
    client.expect_of_recent(system, "SSL_CERT_FILE=ca.crt", REFUSED);
}

#[test]
fn the_environment_and_the_service_file() {
    let Some(schema) = Schema::new() else { return };
    let client = Client::new(&schema);
    let (url, other) = ("postgresql://", Some("tls template1"));
    client.write(".pg_service.conf", "[own]\ndbname=template1\n");
    client.write("pg_service.conf", "[shared]\ndbname=template1\n");
    client.expect(url, "PGSERVICE=own", other);
    client.expect("service=own", "", other);
    client.expect(url, "PGSERVICE=shared PGSYSCONFDIR=.", other);
    client.expect(url, "PGSERVICE=missing", REFUSED);
    client.expect(url, "PGHOST=db.invalid PGHOSTADDR=127.0.0.1", ENCRYPTED);
    client.expect(url, "PGGSSENCMODE=require", REFUSED);
    client.expect(url, "PGSSLCERT=missing.crt", ENCRYPTED);
    client.expect_of_recent(url, "PGREQUIREAUTH=md5", REFUSED);
    client.expect_of_recent(url, "PGREQUIREAUTH=scram-sha-256", ENCRYPTED);
    client.expect("postgresql://?keepalives=1&keepalives_idle=5&tcp_user_timeout=9000", "", ENCRYPTED);
    client.expect("dbname = template1 sslmode='disable'", "", Some("plain template1"));
}

#[test]
fn passwords() {
    let Some(schema) = Schema::new() else { return };
    let (client, user) = (Client::new(&schema), schema.role("user"));
    schema.sql(&format!("ALTER USER {user} PASSWORD 'a?b=c'"));
    client.expect(&format!("postgresql://{user}:a?b=c@"), "", ENCRYPTED);
    client.expect(&format!("user={user} password=a?b=c"), "", ENCRYPTED);
    client.expect(&format!("user={user}"), "PGPASSWORD=", REFUSED);
    client.write(".pgpass", [b"db:*:*:*:caf\xe9\n", format!("*:*:*:{user}:a?b=c\n").as_bytes()].concat());
    client.expect(&format!("user={user}"), "PGPASSWORD=", ENCRYPTED);

    let error = schema.open("password=hunter2").err().unwrap();
    assert!(error.to_string().contains("password authentication failed"), "{error}");
    assert!(!format!("{error} {error:?}").contains("hunter2"));
}

#[test]
fn a_revoked_certificate() {
    let Some(schema) = Schema::alone() else { return };
    let client = Client::new(&schema);
    client.new_authority("root", "");
    client.issue("server", "localhost", "root", P256, "subjectAltName=DNS:localhost");
    client.write("index", "");
    client.write(
        "ca.cnf",
        "[ca]\ndefault_ca=own\n[own]\ndatabase=index\ndefault_md=sha256\ndefault_crl_days=2\n",
    );
    let authority = "ca -config ca.cnf -cert root.crt -keyfile root.key";
    client.openssl(&format!("{authority} -gencrl -out empty.crl"));
    client.openssl(&format!("{authority} -revoke server.crt"));
    client.openssl(&format!("{authority} -gencrl -out revoked.crl"));
    client.with_server("server", "", "", || {
        let url = "postgresql://localhost?sslmode=verify-full&sslrootcert=root.crt";
        client.expect(url, "PGSSLCRL=empty.crl", ENCRYPTED);
        client.expect(url, "PGSSLCRL=revoked.crl", REFUSED);
        client.write(".postgresql/root.crl", fs::read(client.home.path().join("revoked.crl")).unwrap());
        client.expect(url, "", REFUSED);
    });
}

#[test]
fn unusual_certificates() {
    let Some(schema) = Schema::alone() else { return };
    let client = Client::new(&schema);
    let verified = |root: &str| format!("postgresql://localhost?sslmode=verify-full&sslrootcert={root}.crt");
    client.new_authority("root", "");
    // The first is as in PostgreSQL's manual.
    for key in ["rsa:2048", "ec -pkeyopt ec_paramgen_curve:P-521"] {
        client.issue("server", "localhost", "root", key, "");
        client.with_server("server", "", "ssl_ecdh_curve = 'secp521r1'\n", || {
            client.expect("postgresql://", "", ENCRYPTED);
            client.expect(&verified("root"), "", ENCRYPTED);
        });
    }

    client.new_authority("narrow", "-addext nameConstraints=critical,permitted;DNS:example.com");
    for (host, expected) in [("db.example.com", ENCRYPTED), ("db.example.org", REFUSED)] {
        client.issue("server", host, "narrow", P256, "basicConstraints=CA:FALSE");
        client.with_server("server", "", "", || {
            client.expect(&format!("{}&host={host}&hostaddr=127.0.0.1", verified("narrow")), "", expected);
        });
    }
}

#[test]
fn a_server_without_tls() {
    let Some(schema) = Schema::alone() else { return };
    let client = Client::new(&schema);
    client.new_authority("unused", "");
    client.with_server("unused", "", "ssl = off\n", || {
        client.expect("sslmode=prefer", "", PLAIN);
        client.expect("sslmode=require", "", REFUSED);
    });
}

#[test]
fn a_self_signed_server_and_every_kind_of_login() {
    let Some(schema) = Schema::alone() else { return };
    let (client, directory) = (Client::new(&schema), server_directory());
    let [md5, plain, cert] = ["md5", "plain", "cert"].map(|kind| schema.role(kind));
    schema.sql(&format!("SET password_encryption = md5; ALTER USER {md5} PASSWORD 'old'"));
    client.new_authority("localhost", "-sha384");
    client.issue("client", &cert, "localhost", P256, "");
    let rules = format!(
        "hostssl all {md5} all md5\nhost all {md5} all reject\nhost all {plain} all password\nhostssl all {cert} all cert\n"
    );
    client.with_server("localhost", &rules, &format!("ssl_ca_file = '{directory}/server.crt'\n"), || {
        let verified = "sslmode=verify-full sslrootcert=localhost.crt channel_binding=require";
        client.expect(verified, "PGHOST=localhost", ENCRYPTED);
        client.expect(verified, "", REFUSED);
        client.expect(&format!("user={md5} password=old sslmode=allow"), "", ENCRYPTED);
        client.expect(&format!("user={plain} password={plain}"), "", ENCRYPTED);
        client.expect(&format!("user={cert} sslcert=client.crt sslkey=client.key"), "", ENCRYPTED);
        client.expect(&format!("user={cert}"), "", REFUSED);
    });
}
