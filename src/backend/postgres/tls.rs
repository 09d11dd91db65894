//! TLS with libpq's rules for trusting a server.

use std::net::TcpStream;
use std::path::Path;
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::WebPkiSupportedAlgorithms;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{
    CertificateError, ClientConfig, ClientConnection, DigitallySignedStruct, RootCertStore, SignatureScheme,
};
use sha2::{Digest, Sha224, Sha256, Sha384, Sha512};
use x509_cert::Certificate;
use x509_cert::der::oid::db::{rfc4519, rfc5280, rfc5912};
use x509_cert::der::{Decode, Encode};

use super::fault::{Attempt, Fault};
use super::settings::{Settings, SslMode};

pub(super) type Encrypted = rustls::StreamOwned<ClientConnection, TcpStream>;

fn unusable(error: impl std::fmt::Display) -> Fault {
    Fault::Unusable(format!("TLS: {error}"))
}

pub(super) fn handshake(
    settings: &Settings,
    host: &str,
    socket: &mut TcpStream,
) -> Attempt<ClientConnection> {
    let name = ServerName::try_from(host.to_owned()).map_err(unusable)?;
    let mut session = ClientConnection::new(Arc::new(configure(settings)?), name).map_err(unusable)?;
    while session.is_handshaking() {
        session.complete_io(socket).map_err(|error| match error.kind() {
            std::io::ErrorKind::InvalidData => unusable(error),
            _ => error.into(),
        })?;
    }
    Ok(session)
}

fn configure(settings: &Settings) -> Attempt<ClientConfig> {
    #[allow(
        deprecated,
        reason = "ring lacks post-quantum key exchange, but builds in seconds wherever a wheel does"
    )]
    let provider = rustls::crypto::ring::default_provider();
    let verifier = Verifier {
        trusted: trusted(settings)?,
        checks_name: settings.ssl_mode == SslMode::VerifyFull,
        algorithms: provider.signature_verification_algorithms,
    };
    let builder = ClientConfig::builder_with_provider(provider.into())
        .with_safe_default_protocol_versions()
        .map_err(unusable)?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier));
    match (&settings.client_certificate, &settings.client_key) {
        (None, _) => Ok(builder.with_no_client_auth()),
        (Some(_), None) => Err(unusable("sslcert needs sslkey")),
        (Some(chain), Some(key)) => {
            let key = PrivateKeyDer::from_pem_file(key)
                .map_err(|_| unusable(format!("{key:?} is not a readable, unencrypted key")))?;
            builder.with_client_auth_cert(certificates(chain)?, key).map_err(unusable)
        }
    }
}

fn certificates(path: &Path) -> Attempt<Vec<CertificateDer<'static>>> {
    CertificateDer::pem_file_iter(path)
        .and_then(Iterator::collect)
        .map_err(|error| unusable(format!("cannot read certificates from {path:?}: {error}")))
}

/// Root certificates are used in every mode when they are there, and only the verifying modes need them.
fn trusted(settings: &Settings) -> Attempt<Option<Vec<CertificateDer<'static>>>> {
    let needed = settings.ssl_mode >= SslMode::VerifyCa;
    match &settings.root_certificates {
        Some(path) if path == Path::new("system") => Ok(Some(rustls_native_certs::load_native_certs().certs)),
        Some(path) if needed || path.exists() => certificates(path).map(Some),
        None if needed => Err(unusable("verifying the server needs sslrootcert=FILE or sslrootcert=system")),
        _ => Ok(None),
    }
}

/// The hash of the server's certificate that binds a login to this session (RFC 5929).
pub(super) fn end_point(session: &ClientConnection) -> Option<Vec<u8>> {
    let der = session.peer_certificates()?.first()?;
    match parse(der).ok()?.signature_algorithm.oid {
        rfc5912::SHA_224_WITH_RSA_ENCRYPTION | rfc5912::ECDSA_WITH_SHA_224 => {
            Some(Sha224::digest(der).to_vec())
        }
        rfc5912::SHA_1_WITH_RSA_ENCRYPTION
        | rfc5912::SHA_256_WITH_RSA_ENCRYPTION
        | rfc5912::ECDSA_WITH_SHA_256 => Some(Sha256::digest(der).to_vec()),
        rfc5912::SHA_384_WITH_RSA_ENCRYPTION | rfc5912::ECDSA_WITH_SHA_384 => {
            Some(Sha384::digest(der).to_vec())
        }
        rfc5912::SHA_512_WITH_RSA_ENCRYPTION | rfc5912::ECDSA_WITH_SHA_512 => {
            Some(Sha512::digest(der).to_vec())
        }
        _ => None,
    }
}

fn parse(der: &CertificateDer<'_>) -> Result<Certificate, rustls::Error> {
    Certificate::from_der(der).map_err(|_| CertificateError::BadEncoding.into())
}

/// Accepts what PostgreSQL's manual has people make and the web's rules refuse: a self-signed
/// certificate as its own root, a host in the common name, and version 1 where nothing is verified.
#[derive(Debug)]
struct Verifier {
    trusted: Option<Vec<CertificateDer<'static>>>,
    checks_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

/// Whether the common name is `host`, or a wildcard for its first label.
fn has_common_name(certificate: &Certificate, host: &str) -> bool {
    let attributes = certificate.tbs_certificate.subject.0.iter().flat_map(|names| names.0.iter());
    let mut names =
        attributes.filter(|attribute| attribute.oid == rfc4519::CN).map(|name| name.value.value());
    names.next().is_some_and(|name| match (name.strip_prefix(b"*."), host.split_once('.')) {
        (Some(domain), Some((_, hosts_domain))) => domain.eq_ignore_ascii_case(hosts_domain.as_bytes()),
        _ => name.eq_ignore_ascii_case(host.as_bytes()),
    })
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        der: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let Some(trusted) = &self.trusted else { return Ok(ServerCertVerified::assertion()) };
        let certificate = parse(der)?;
        let fields = &certificate.tbs_certificate;
        if trusted.iter().any(|root| root == der) {
            let [from, until] = [fields.validity.not_before, fields.validity.not_after];
            if !(from.to_unix_duration().as_secs()..=until.to_unix_duration().as_secs())
                .contains(&now.as_secs())
            {
                return Err(CertificateError::Expired.into());
            }
        } else {
            let mut roots = RootCertStore::empty();
            roots.add_parsable_certificates(trusted.iter().cloned());
            let parsed = ParsedCertificate::try_from(der)?;
            rustls::client::verify_server_cert_signed_by_trust_anchor(
                &parsed,
                &roots,
                intermediates,
                now,
                self.algorithms.all,
            )?;
        }
        if self.checks_name {
            if fields
                .extensions
                .iter()
                .flatten()
                .any(|extension| extension.extn_id == rfc5280::ID_CE_SUBJECT_ALT_NAME)
            {
                rustls::client::verify_server_name(&ParsedCertificate::try_from(der)?, name)?;
            } else if !has_common_name(&certificate, &name.to_str()) {
                return Err(CertificateError::NotValidForName.into());
            }
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        der: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        rustls::crypto::verify_tls12_signature(message, der, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        der: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        let key = parse(der)?.tbs_certificate.subject_public_key_info.to_der();
        let key = key.map_err(|_| CertificateError::BadEncoding)?;
        rustls::crypto::verify_tls13_signature_with_raw_key(message, &key.into(), signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
