use std::time::Duration;

use super::super::settings::Settings;
use super::super::system;

fn parse(location: &str) -> crate::Result<Settings> {
    Settings::parse(location.as_ref(), Duration::from_secs(30))
}

#[test]
fn a_location_is_shown_without_its_password() {
    for (location, shown, password) in [
        ("postgres://a%40b:p%2F%3A@db:6000/my%20db", "a@b@db:6000/my db", "p/:"),
        ("POSTGRESQL://a:p?s=s@db:1/d", "a@db:1/d", "p?s=s"),
        ("postgresql://[::1]:7,two/d?user=q&password=x@y", "q@[::1]:7,two:5432/d", "x@y"),
        ("postgresql://u@%2Frun%2Fpg/d?port=9&password=a=b c", "u@/run/pg:9/d", "a=b c"),
        ("host=db port=1 dbname=d user=u password='it\\'s \\\\ a://b'", "u@db:1/d", "it's \\ a://b"),
    ] {
        assert_eq!(crate::display_location(location), format!("postgresql://{shown}"));
        assert_eq!(parse(location).unwrap().parameters.get("password"), password);
    }
}

#[test]
fn our_own_parameters_stand_beside_libpqs() {
    let url = "postgresql://db/d?pool_size=3&options=-csearch_path=a&socket_timeout=50&connect_timeout=40";
    let settings = parse(url).unwrap();
    assert_eq!(settings.parameters.get("options"), "-csearch_path=a");
    assert_eq!(
        (settings.pool_size, settings.timeout.as_secs(), settings.outage_timeout.as_secs()),
        (3, 50, 40)
    );
}

#[test]
fn a_bad_location_is_refused_without_quoting_it() {
    let urls = [
        "u:secret/x@db/d",
        "u:12/secret@db/d",
        "u:12/x?secret=@db/d",
        "u:p@secret@db/d",
        "u:secret",
        "u:secret%zz@db",
        "u:secret%00@db",
        "db?password=secret@x",
        "db?sslmode=secret",
        "db?pasword=secret",
        "db?pool_size=0",
        "db?sslrootcert=system&sslmode=require",
        "a,b,c?port=1,2",
    ];
    let pairs = ["host=db password=two secret", "host=db password='secret", "host=db,password=secret"];
    for location in urls.map(|rest| format!("postgresql://{rest}")).into_iter().chain(pairs.map(String::from))
    {
        let error = parse(&location).err().expect(&location);
        assert!(
            !format!("{error} {error:?} {}", crate::display_location(&location)).contains("secret"),
            "{error}"
        );
    }
}

#[test]
fn with_no_host_the_systems_socket_is_used_as_localhost() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "localhost:*:*:u:local\n").unwrap();
    let directory = tempfile::tempdir().unwrap();
    let directory = directory.path().to_str().unwrap();
    let found = |host: &str| {
        let settings = parse(&format!("host='{host}' user=u password='' passfile={}", file.path().display()));
        let parameters = system::with_paths(&settings.unwrap().parameters, directory).unwrap();
        [parameters.get("host"), parameters.get("password")]
    };
    assert_eq!(found(""), [directory, "local"]);
    assert_eq!(found("db"), ["db", ""]);
}
