//! Whom to trust: the Mozilla roots and `NODE_EXTRA_CA_CERTS`, as Node does.
//! The system's store is never read, because slim images have none.

use std::sync::Arc;

use rustls::crypto::ring::{self, kx_group};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::{self, PemObject};
use rustls::{ClientConfig, RootCertStore};

use crate::error::{Error, Result};
use crate::observer::{Level, Observer};

pub fn config(extra_roots: Option<&str>, observer: &dyn Observer) -> Result<ClientConfig> {
    let mut roots = RootCertStore { roots: webpki_roots::TLS_SERVER_ROOTS.to_vec() };
    if let Some(path) = extra_roots
        && let Err(reason) = add_roots(&mut roots, path)
    {
        observer.log(
            Level::Warn,
            format_args!("  WARNING: ignoring NODE_EXTRA_CA_CERTS ({path}): {reason}"),
        );
    }
    #[expect(
        deprecated,
        reason = "ring lacks post-quantum key exchange, but is small and portable"
    )]
    let mut provider = ring::default_provider();
    // By default P-384 comes first, and costs more than all the rest of a handshake.
    provider.kx_groups = vec![kx_group::X25519, kx_group::SECP256R1, kx_group::SECP384R1];
    let config = ClientConfig::builder_with_provider(Arc::new(provider))
        .with_safe_default_protocol_versions()
        .map_err(Error::internal)?
        .with_root_certificates(roots)
        .with_no_client_auth();
    Ok(config)
}

fn add_roots(roots: &mut RootCertStore, path: &str) -> std::result::Result<(), pem::Error> {
    let certificates = CertificateDer::pem_file_iter(path)?.map_while(|parsed| parsed.ok());
    match roots.add_parsable_certificates(certificates) {
        (0, _) => Err(pem::Error::NoItemsFound),
        _ => Ok(()),
    }
}
