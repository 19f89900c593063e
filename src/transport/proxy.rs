//! The proxy variables, read as Node reads them under `--use-env-proxy`.

use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};
use percent_encoding::percent_decode_str;
use reqwest::Url;

use crate::error::{Error, Result};

#[derive(Default)]
pub(crate) struct ProxySettings {
    pub http: Option<String>,
    pub https: Option<String>,
    pub no_proxy: Option<String>,
}

impl ProxySettings {
    /// No message quotes the proxy's URL, which may hold a password.
    pub(super) fn for_url(&self, url: &Url) -> Result<Option<Url>> {
        let https = self.https.as_ref().filter(|_| url.scheme() == "https");
        let Some(proxy) = https.or(self.http.as_ref()).filter(|_| !self.is_exempt(url)) else {
            return Ok(None);
        };
        let scheme = if proxy.contains("://") { "" } else { "http://" };
        match Url::parse(&[scheme, proxy.trim()].concat()) {
            Ok(proxy) if matches!(proxy.scheme(), "http" | "https") => Ok(Some(proxy)),
            _ => Err(Error::bad_input("HTTPS_PROXY or HTTP_PROXY must be an http(s):// URL")),
        }
    }

    /// reqwest's own matcher knows neither ports nor `*.`.
    fn is_exempt(&self, url: &Url) -> bool {
        let host = url.host_str().unwrap_or_default();
        let port = format!(":{}", url.port_or_known_default().unwrap_or_default());
        let list = self.no_proxy.as_deref().unwrap_or_default().to_ascii_lowercase();
        list.split([',', ' ']).filter(|entry| !entry.is_empty()).any(|entry| {
            let name = entry.strip_suffix(&port).unwrap_or(entry);
            let domain = name.trim_start_matches(['*', '.']);
            name == "*"
                || host.trim_matches(['[', ']']) == domain.trim_matches(['[', ']'])
                || host.strip_suffix(domain).is_some_and(|rest| rest.ends_with('.'))
        })
    }
}

/// A proxy's error page may echo the password: as configured, percent-decoded or in base64.
pub(super) fn blank_password(proxy: &Url, text: String) -> String {
    let Some(password) = proxy.password() else { return text };
    let decode = |text| percent_decode_str(text).decode_utf8_lossy();
    let login = format!("{}:{}", decode(proxy.username()), decode(password));
    let forms = [&BASE64_STANDARD_NO_PAD.encode(login), password, &decode(password)];
    forms.iter().fold(text, |text, secret| text.replace(secret, "<password>"))
}

#[test]
fn no_proxy_matches_hosts_subdomains_and_ports() {
    let url = Url::parse("https://db.example.com").unwrap();
    for (list, exempt) in [
        ("*", true),
        ("other, DB.example.com", true),
        ("example.com", true),
        (".example.com", true),
        ("*.example.com:443", true),
        ("db.example.com:8080", false),
        ("ample.com", false),
        ("", false),
    ] {
        let settings = ProxySettings { no_proxy: Some(list.into()), ..Default::default() };
        assert_eq!(settings.is_exempt(&url), exempt, "{list}");
    }
}
