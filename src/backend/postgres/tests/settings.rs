use super::super::settings::{Settings, SslMode};

fn parse(url: &str) -> crate::Result<Settings> {
    let environment =
        [("PGUSER", "env"), ("PGPASSWORD", "from env"), ("PGHOST", "envhost"), ("PGSSLMODE", "require")];
    Settings::parse(url, |name| {
        environment.iter().find(|(key, _)| *key == name).map(|(_, value)| (*value).into())
    })
}

#[test]
fn urls_are_read_as_libpq_reads_them() {
    for (url, location, password) in [
        ("postgresql://", "env@envhost:5432/env", "from env"),
        ("postgres://a%40b:p%2F%3A@db:6000/my%20db", "a@b@db:6000/my db", "p/:"),
        ("postgresql://a:p@ss?w+d@db", "a@db:5432/a", "p@ss?w+d"),
        ("postgresql://[::1]:7,two/d?user=q&password=x@y", "q@[::1]:7,two:5432/d", "x@y"),
        ("postgresql://db?password=x@y", "env@db:5432/env", "x@y"),
        ("postgresql://%2Frun%2Fpg/d?port=9", "env@/run/pg:9/d", "from env"),
    ] {
        let settings = parse(url).unwrap();
        assert_eq!(settings.location(), format!("postgresql://{location}"));
        assert_eq!(settings.password(&settings.servers[0]).unwrap(), password);
        assert_eq!(settings.ssl_mode, SslMode::Require);
    }
}

#[test]
fn a_bad_url_is_refused_without_quoting_it() {
    for rest in [
        "u:secret/x@db/d",
        "u:12/secret@db/d",
        "u:12/x?secret=@db/d",
        "u:secret",
        "u:secret%ff@db",
        "u:secret%00@db",
        "db?sslmode=secret",
        "db?pasword=secret",
        "db?pool_size=0",
        "db?sslrootcert=system",
        "a,b,c?port=1,2",
    ] {
        let error = parse(&format!("postgresql://{rest}")).err().unwrap();
        assert!(!format!("{error} {error:?}").contains("secret"), "{error}");
    }
}

#[test]
fn a_private_password_file_is_consulted() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "# note\ndb:5432:other:*:no\ndb:*:*:u:a\\:b\\\\\n*:*:*:*:later\n").unwrap();
    let settings =
        Settings::parse(&format!("postgresql://u@db/d?passfile={}", file.path().display()), |_| None)
            .unwrap();
    assert_eq!(settings.password(&settings.servers[0]).unwrap(), "a:b\\");
    #[cfg(unix)]
    {
        std::fs::set_permissions(&file, std::os::unix::fs::PermissionsExt::from_mode(0o644)).unwrap();
        assert_eq!(settings.password(&settings.servers[0]), None);
    }
}
