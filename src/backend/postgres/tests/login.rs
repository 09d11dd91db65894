use std::fs;
use std::process::Command;

use super::super::connection::Connection;
use super::super::settings::Settings;
use super::{Schema, control, server_directory};

/// Whether the session is encrypted, or why there is none.
fn encrypted(schema: &Schema, parameters: &str) -> Result<bool, String> {
    let settings = Settings::parse(&format!("{}&{parameters}", schema.url), |_| None).unwrap();
    let mut connection = Connection::open(&settings).map_err(|fault| fault.reason())?;
    let sql = "SELECT ssl::int::bigint FROM pg_stat_ssl WHERE pid = pg_backend_pid()";
    Ok(connection.integer(sql, &[]).unwrap() == Some(1))
}

fn openssl(arguments: &str) {
    let run =
        Command::new("openssl").current_dir(server_directory()).args(arguments.split(' ')).output().unwrap();
    assert!(run.status.success(), "{run:?}");
}

/// Runs `test` while the server has `rules` at the start of its login rules and `setting` in force.
fn reconfigured(rules: &str, setting: &str, test: impl FnOnce() + std::panic::UnwindSafe) {
    let [rules_file, settings_file] =
        ["pg_hba", "postgresql"].map(|name| format!("{}/data/{name}.conf", server_directory()));
    let [old_rules, old_settings] =
        [&rules_file, &settings_file].map(|path| fs::read_to_string(path).unwrap());
    let apply = |rules: &str, setting: &str| {
        fs::write(&rules_file, format!("{rules}{old_rules}")).unwrap();
        fs::write(&settings_file, format!("{old_settings}{setting}")).unwrap();
        control("restart");
    };
    apply(rules, setting);
    let outcome = std::panic::catch_unwind(test);
    apply("", "");
    assert!(outcome.is_ok());
}

#[test]
fn ssl_modes_mean_what_they_do_in_libpq() {
    let Some(schema) = Schema::new() else { return };
    let directory = server_directory();
    openssl("req -x509 -newkey ed25519 -nodes -subj /CN=stranger -keyout stranger.key -out stranger.crt");
    let (ours, strangers) =
        (format!("sslrootcert={directory}/ca.crt"), format!("sslrootcert={directory}/stranger.crt"));
    for (parameters, expected) in [
        (String::new(), Some(true)),
        ("sslmode=disable".into(), Some(false)),
        ("sslmode=allow".into(), Some(false)),
        ("sslmode=require&channel_binding=require".into(), Some(true)),
        ("sslmode=disable&channel_binding=require".into(), None),
        (format!("sslmode=prefer&{strangers}"), Some(false)),
        (format!("sslmode=require&{strangers}"), None),
        ("sslmode=verify-ca".into(), None),
        ("sslmode=verify-ca&sslrootcert=/no/such/file".into(), None),
        (format!("sslmode=verify-ca&{ours}"), Some(true)),
        (format!("sslmode=verify-ca&{strangers}"), None),
        (format!("sslmode=verify-full&{ours}"), None),
        (format!("sslmode=verify-full&{ours}&host=localhost"), Some(true)),
        ("sslrootcert=system&host=localhost".into(), None),
        (format!("sslmode=require&host={directory}"), Some(false)),
    ] {
        let outcome = encrypted(&schema, &parameters);
        assert_eq!(outcome.clone().ok(), expected, "{parameters}: {outcome:?}");
    }
}

#[test]
fn a_server_without_tls_is_refused_when_it_is_required() {
    let Some(schema) = Schema::alone() else { return };
    let test = || {
        assert_eq!(encrypted(&schema, "sslmode=prefer"), Ok(false));
        assert!(encrypted(&schema, "sslmode=require").unwrap_err().contains("no TLS"));
    };
    reconfigured("", "ssl = off\n", std::panic::AssertUnwindSafe(test));
}

#[test]
fn a_self_signed_server_and_every_kind_of_login_work() {
    let Some(schema) = Schema::alone() else { return };
    let (directory, user) = (server_directory(), &schema.name);
    schema.sql(&format!(
        "SET password_encryption = md5; CREATE USER {user}_md5 PASSWORD 'old';
        CREATE USER {user}_plain PASSWORD 'plain'; CREATE USER {user}_cert"
    ));
    openssl("req -x509 -sha384 -key server.key -subj /CN=localhost -out own.crt");
    openssl(&format!("req -new -key server.key -subj /CN={user}_cert -out client.csr"));
    openssl(
        "x509 -req -set_serial 2 -CA ca.crt -CAkey ca.key -extfile server.ext -in client.csr -out client.crt",
    );
    let rules = format!(
        "hostssl all {user}_md5 all md5\nhost all {user}_md5 all reject\n\
        host all {user}_plain all password\nhostssl all {user}_cert all cert\n"
    );
    let test = || {
        let verified = format!("sslmode=verify-full&sslrootcert={directory}/own.crt");
        assert_eq!(
            encrypted(&schema, &format!("{verified}&host=localhost&channel_binding=require")),
            Ok(true)
        );
        assert!(encrypted(&schema, &verified).unwrap_err().contains("NotValidForName"));
        assert_eq!(encrypted(&schema, &format!("user={user}_md5&password=old&sslmode=allow")), Ok(true));
        assert_eq!(encrypted(&schema, &format!("user={user}_plain&password=plain")), Ok(true));
        let certified =
            format!("user={user}_cert&sslcert={directory}/client.crt&sslkey={directory}/server.key");
        assert_eq!(encrypted(&schema, &certified), Ok(true));
    };
    let setting = format!("ssl_cert_file = '{directory}/own.crt'\nssl_ca_file = '{directory}/ca.crt'\n");
    reconfigured(&rules, &setting, std::panic::AssertUnwindSafe(test));
}

#[test]
fn a_wrong_password_is_reported_and_not_shown() {
    let Some(schema) = Schema::new() else { return };
    let error = schema.open("password=hunter2").err().unwrap();
    assert!(error.to_string().contains("28P01"), "{error}");
    assert!(!format!("{error} {error:?}").contains("hunter2"));
}
