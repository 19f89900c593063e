//! Whom to trust: the Mozilla roots and `NODE_EXTRA_CA_CERTS`, as Node does.
//! The system's store is read only on request, because slim images have none.

use std::sync::Arc;

use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::verify_server_name;
use rustls::crypto::ring::{self, kx_group};
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme,
};

use crate::error::{Error, Result};
use crate::observer::Observer;

type Verdict<T> = Result<T, rustls::Error>;

pub(crate) struct Trust {
    /// The path in `NODE_EXTRA_CA_CERTS`.
    pub extra_roots: Option<String>,
    pub uses_system_roots: bool,
}

/// Applies webpki's checks, but also accepts two kinds of certificate that Node accepts.
#[derive(Debug)]
struct AsNodeDoes {
    webpki: Arc<WebPkiServerVerifier>,
    named_by_user: Vec<CertificateDer<'static>>,
}

impl Trust {
    pub(super) fn config(&self, observer: &dyn Observer) -> Result<ClientConfig> {
        let mut named_by_user = Vec::new();
        if let Some(path) = &self.extra_roots {
            match certificates_in(path) {
                Ok(certificates) => named_by_user = certificates,
                Err(reason) => observer
                    .warn(format_args!("WARNING: ignoring NODE_EXTRA_CA_CERTS ({path}): {reason}")),
            }
        }
        if self.uses_system_roots {
            named_by_user.extend(rustls_native_certs::load_native_certs().certs);
        }
        let mut roots = RootCertStore { roots: webpki_roots::TLS_SERVER_ROOTS.to_vec() };
        roots.add_parsable_certificates(named_by_user.iter().cloned());

        #[expect(
            deprecated,
            reason = "ring lacks post-quantum key exchange, but is small and portable"
        )]
        let mut provider = ring::default_provider();
        // By default P-384 comes first, and costs more than all the rest of a handshake.
        provider.kx_groups = vec![kx_group::X25519, kx_group::SECP256R1, kx_group::SECP384R1];
        let provider = Arc::new(provider);
        let webpki = WebPkiServerVerifier::builder_with_provider(roots.into(), provider.clone());
        let verifier =
            AsNodeDoes { webpki: webpki.build().map_err(Error::internal)?, named_by_user };
        Ok(ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .map_err(Error::internal)?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier))
            .with_no_client_auth())
    }
}

fn certificates_in(path: &str) -> Result<Vec<CertificateDer<'static>>, pem::Error> {
    let certificates: Vec<_> =
        CertificateDer::pem_file_iter(path)?.map_while(|parsed| parsed.ok()).collect();
    if certificates.is_empty() { Err(pem::Error::NoItemsFound) } else { Ok(certificates) }
}

impl ServerCertVerifier for AsNodeDoes {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer,
        intermediates: &[CertificateDer],
        name: &ServerName,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Verdict<ServerCertVerified> {
        let mut verdict =
            self.webpki.verify_server_cert(certificate, intermediates, name, ocsp, now).map(drop);
        // A self-signed certificate that the user trusts is its own authority. webpki reports this
        // error only after it has checked the dates.
        if let Err(rustls::Error::InvalidCertificate(CertificateError::Other(other))) = &verdict
            && matches!(other.0.downcast_ref(), Some(webpki::Error::CaUsedAsEndEntity))
            && self.named_by_user.contains(certificate)
        {
            verdict = verify_server_name(&ParsedCertificate::try_from(certificate)?, name);
        }
        // webpki checks the name last. With no alternative names, Node uses the common name.
        if let Err(rustls::Error::InvalidCertificate(problem)) = &verdict
            && let CertificateError::NotValidForNameContext { presented, .. } = problem
            && presented.is_empty()
            && has_common_name(certificate, name)
        {
            verdict = Ok(());
        }
        verdict.map(|()| ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Verdict<HandshakeSignatureValid> {
        self.webpki.verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Verdict<HandshakeSignatureValid> {
        self.webpki.verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.webpki.supported_verify_schemes()
    }
}

/// webpki gives the subject in DER: a list of parts, each with a tag and a length in front.
fn has_common_name(certificate: &CertificateDer, name: &ServerName) -> bool {
    const LENGTH_FOLLOWS: u8 = 0x81;
    const COMMON_NAME_OID: [u8; 5] = [6, 3, 0x55, 4, 3];
    let (ServerName::DnsName(name), Ok(certificate)) =
        (name, webpki::EndEntityCert::try_from(certificate))
    else {
        return false;
    };
    let mut subject = certificate.subject();
    while let [_, LENGTH_FOLLOWS, length, rest @ ..] | [_, length @ ..=0x7f, rest @ ..] = subject
        && let Some((part, rest)) = rest.split_at_checked((*length).into())
    {
        let value = part.get(2..).and_then(|it| it.strip_prefix(&COMMON_NAME_OID)?.get(2..));
        if value.is_some_and(|value| value.eq_ignore_ascii_case(name.as_ref().as_bytes())) {
            return true;
        }
        subject = rest;
    }
    false
}
