//! A database's REST URL, parsed once.

use std::net::IpAddr;

use reqwest::Url;

pub struct Endpoint {
    /// The URL as given, without trailing slashes. Stubs of `fetch` compare against this text.
    pub text: String,
    pub url: Url,
}

impl Endpoint {
    /// The error is the rule that `text` breaks.
    pub fn parse(text: &str) -> Result<Self, &'static str> {
        let text = text.trim_end_matches('/');
        let is_leftover = |c: char| c.is_whitespace() || "\"'`<>{}|\\“”‘’".contains(c);
        if text.contains(is_leftover) || text.ends_with([',', ';', ')']) {
            return Err("has a quote, a space, a comma or the like, which pasting may have left");
        }
        let url =
            Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https")).ok_or(
                "must be the database's REST URL, which starts with https:// (or http://), \
             not a redis:// address or a bare host name",
            )?;
        let has_login = !url.username().is_empty() || url.password().is_some();
        if has_login || url.query().is_some() || url.fragment().is_some() {
            return Err("must be the plain REST URL, with no login, query or fragment");
        }
        Ok(Self { text: text.to_owned(), url })
    }

    /// `target` is a path, with any query.
    pub fn url_of(&self, target: &str) -> Url {
        let mut url = self.url.clone();
        if !target.is_empty() {
            let (path, query) = target.split_once('?').unzip();
            url.set_path(&[self.prefix(), path.unwrap_or(target)].concat());
            url.set_query(query);
        }
        url
    }

    /// The reverse of `url_of`, or `None` for a URL that is not this database's.
    pub fn target_of(&self, url: &str) -> Option<String> {
        let url = Url::parse(url).ok()?;
        let is_ours = url.scheme() == self.url.scheme() && url.authority() == self.url.authority();
        let path = url.path().strip_prefix(self.prefix()).filter(|_| is_ours)?;
        (path.is_empty() || path.starts_with('/')).then(|| match url.query() {
            Some(query) => format!("{path}?{query}"),
            None => path.to_owned(),
        })
    }

    pub fn is_plain_http_to_this_machine(&self) -> bool {
        let host = self.url.host_str().unwrap_or_default().trim_matches(['[', ']', '.']);
        let is_local = match host.parse::<IpAddr>().map(|address| address.to_canonical()) {
            Ok(address) => address.is_loopback() || address.is_unspecified(),
            Err(_) => host == "localhost" || host.ends_with(".localhost"),
        };
        self.url.scheme() == "http" && is_local
    }

    fn prefix(&self) -> &str {
        self.url.path().trim_end_matches('/')
    }
}

#[test]
fn a_path_follows_the_prefix_and_keeps_its_escapes() {
    for base in ["https://db.example", "https://db.example/redis"] {
        let endpoint = Endpoint::parse(&format!("{base}/")).unwrap();
        assert_eq!(endpoint.url_of("/get/a%2Fb%25").as_str(), format!("{base}/get/a%2Fb%25"));
    }
}

#[test]
fn urls_are_compared_parsed() {
    let endpoint = Endpoint::parse("https://db.example/redis").unwrap();
    for (url, target) in [
        ("HTTPS://DB.example:443/redis/get/k?a=1", Some("/get/k?a=1")),
        ("https://db.example/redis", Some("")),
        ("https://db.example/redis2", None),
        ("https://db.example.evil.example/redis", None),
        ("https://user@db.example/redis", None),
        ("http://db.example/redis", None),
    ] {
        assert_eq!(endpoint.target_of(url).as_deref(), target, "{url}");
    }
}

#[test]
fn only_plain_http_to_a_loopback_name_or_address_is_on_this_machine() {
    let is_local = |url| Endpoint::parse(url).unwrap().is_plain_http_to_this_machine();
    let local = "LOCALHOST:8079 localhost. db.localhost 127.0.0.1 127.8.0.2:1 [::1] [::ffff:127.0.0.1] 0.0.0.0";
    let local: Vec<_> = local.split(' ').map(|host| format!("http://{host}")).collect();
    assert!(local.iter().all(|url| is_local(url)));
    for url in
        ["https://localhost", "http://redis-rest", "http://localhost.example", "http://192.0.2.1"]
    {
        assert!(!is_local(url), "{url}");
    }
}
