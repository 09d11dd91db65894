//! From an open socket to a session that is ready for queries.

use fallible_iterator::FallibleIterator;
use postgres_protocol::authentication::md5_hash;
use postgres_protocol::authentication::sasl::{
    ChannelBinding, SCRAM_SHA_256, SCRAM_SHA_256_PLUS, ScramSha256,
};
use postgres_protocol::message::backend::{AuthenticationSaslBody, Message};
use postgres_protocol::message::frontend;

use super::fault::{Attempt, Fault};
use super::settings::{Binding, Server, Settings, SslMode};
use super::tls;
use super::wire::Wire;

/// The SQLSTATE of a login that the server's rules do not allow, as they may for the other transport.
const NOT_AUTHORIZED: &str = "28000";

pub(super) fn connect(settings: &Settings, server: &Server) -> Attempt<Wire> {
    let mode = if server.is_local_socket() { SslMode::Disable } else { settings.ssl_mode };
    let encrypt = mode >= SslMode::Prefer;
    let attempt = |encrypt| log_in(Wire::open(settings, server, encrypt)?, settings, server);
    attempt(encrypt).or_else(|first| {
        let may_switch = matches!(mode, SslMode::Allow | SslMode::Prefer);
        if may_switch && (first.is(NOT_AUTHORIZED) || matches!(first, Fault::Unusable(_))) {
            attempt(!encrypt).map_err(|second| if second.is(NOT_AUTHORIZED) { first } else { second })
        } else {
            Err(first)
        }
    })
}

fn reply(wire: &mut Wire) -> Attempt<Message> {
    wire.send()?;
    loop {
        match wire.receive()? {
            Message::ErrorResponse(body) => return Err(Fault::from_server(&body).0),
            Message::NoticeResponse(_) | Message::ParameterStatus(_) | Message::BackendKeyData(_) => {}
            message => return Ok(message),
        }
    }
}

fn log_in(mut wire: Wire, settings: &Settings, server: &Server) -> Attempt<Wire> {
    let parameters = [
        ("user", settings.user.as_str()),
        ("database", &settings.database),
        ("application_name", &settings.application_name),
        ("client_encoding", "UTF8"),
    ];
    let options = settings.options.as_deref().map(|options| ("options", options));
    frontend::startup_message(parameters.into_iter().chain(options), &mut wire.outgoing)?;

    let password = || {
        let missing =
            "the server wants a password; give it in the URL, in PGPASSWORD or in ~/.pgpass (mode 0600)";
        settings.password(server).ok_or_else(|| Fault::Unusable(missing.into()))
    };
    let mut message = reply(&mut wire)?;
    match &message {
        Message::AuthenticationSasl(offer) => scram(&mut wire, settings, offer, &password()?)?,
        _ if settings.channel_binding == Binding::Require => return Err(unbound()),
        Message::AuthenticationOk => {}
        Message::AuthenticationCleartextPassword => {
            frontend::password_message(password()?.as_bytes(), &mut wire.outgoing)?
        }
        Message::AuthenticationMd5Password(challenge) => {
            let hash = md5_hash(settings.user.as_bytes(), password()?.as_bytes(), challenge.salt());
            frontend::password_message(hash.as_bytes(), &mut wire.outgoing)?;
        }
        _ => {
            return Err(Fault::Unusable(
                "the server wants a login other than by password or certificate".into(),
            ));
        }
    }
    if !matches!(message, Message::AuthenticationOk) {
        message = reply(&mut wire)?;
    }
    match (message, reply(&mut wire)?) {
        (Message::AuthenticationOk, Message::ReadyForQuery(_)) => Ok(wire),
        _ => Err(Fault::unexpected()),
    }
}

fn unbound() -> Fault {
    Fault::Unusable("channel_binding=require needs TLS and a SCRAM password".into())
}

fn scram(wire: &mut Wire, settings: &Settings, offer: &AuthenticationSaslBody, password: &str) -> Attempt {
    let offered = offer.mechanisms().any(|mechanism| Ok(mechanism == SCRAM_SHA_256_PLUS))?;
    let end_point =
        wire.tls().filter(|_| settings.channel_binding != Binding::Disable).and_then(tls::end_point);
    let (mechanism, binding) = match end_point {
        Some(hash) if offered => (SCRAM_SHA_256_PLUS, ChannelBinding::tls_server_end_point(hash)),
        _ if settings.channel_binding == Binding::Require => return Err(unbound()),
        Some(_) => (SCRAM_SHA_256, ChannelBinding::unrequested()),
        None => (SCRAM_SHA_256, ChannelBinding::unsupported()),
    };
    let impostor = |_| Fault::Unusable("the server did not prove that it knows the password".into());
    let mut scram = ScramSha256::new(password.as_bytes(), binding);
    frontend::sasl_initial_response(mechanism, scram.message(), &mut wire.outgoing)?;
    let Message::AuthenticationSaslContinue(challenge) = reply(wire)? else {
        return Err(Fault::unexpected());
    };
    scram.update(challenge.data()).map_err(impostor)?;
    frontend::sasl_response(scram.message(), &mut wire.outgoing)?;
    let Message::AuthenticationSaslFinal(proof) = reply(wire)? else { return Err(Fault::unexpected()) };
    scram.finish(proof.data()).map_err(impostor)
}
