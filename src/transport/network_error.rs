//! Gives reqwest's errors the codes that Node uses for the same events.

use std::error::Error;
use std::io;
use std::iter::successors;

use rustls::CertificateError;

use super::dialer::Redial;
use crate::error::{Cause, ErrorKind};

pub(super) fn network_error(error: reqwest::Error, request_bytes: usize) -> ErrorKind {
    let error = error.without_url();
    let chain = || chain(&error);
    let reason = chain().last().map(ToString::to_string).unwrap_or_default();
    let code = if error.is_dns() {
        "ENOTFOUND"
    } else if error.is_timeout() {
        "ETIMEDOUT"
    } else if let Some(tls) = chain().find_map(|error| error.downcast_ref()) {
        tls_code(tls)
    } else {
        chain().find_map(|error| io_code(error.downcast_ref()?)).unwrap_or("ECONNRESET")
    };
    let (cause, connected) = (Some(Cause::network(code, reason)), !error.is_connect());
    ErrorKind::Network { cause, connected, request_bytes, thrown: None }
}

pub(super) fn is_redial(error: &reqwest::Error) -> bool {
    chain(error).any(|error| error.is::<Redial>())
}

fn chain(error: &reqwest::Error) -> impl Iterator<Item = &(dyn Error + 'static)> {
    successors(Some(error as &(dyn Error + 'static)), |&error| inner(error))
}

/// `io::Error::source` skips the wrapped error, and rustls's error is wrapped that way.
fn inner<'a>(error: &'a (dyn Error + 'static)) -> Option<&'a (dyn Error + 'static)> {
    match error.downcast_ref::<io::Error>() {
        Some(io) => Some(io.get_ref()?),
        None => error.source(),
    }
}

fn tls_code(error: &rustls::Error) -> &'static str {
    use CertificateError::*;
    match error {
        rustls::Error::InvalidCertificate(problem) => match problem {
            NotValidForName | NotValidForNameContext { .. } => "ERR_TLS_CERT_ALTNAME_INVALID",
            Expired | ExpiredContext { .. } => "CERT_HAS_EXPIRED",
            NotValidYet | NotValidYetContext { .. } => "CERT_NOT_YET_VALID",
            _ => "UNABLE_TO_VERIFY_LEAF_SIGNATURE",
        },
        _ => "EPROTO",
    }
}

fn io_code(error: &io::Error) -> Option<&'static str> {
    Some(match error.kind() {
        io::ErrorKind::ConnectionRefused => "ECONNREFUSED",
        io::ErrorKind::HostUnreachable => "EHOSTUNREACH",
        io::ErrorKind::NetworkUnreachable => "ENETUNREACH",
        io::ErrorKind::AddrNotAvailable => "EADDRNOTAVAIL",
        io::ErrorKind::BrokenPipe => "EPIPE",
        _ => return None,
    })
}
