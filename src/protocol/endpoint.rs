//! A database's REST URL, parsed once.

use reqwest::Url;

pub struct Endpoint {
    /// As it was given, less any trailing slash. Stubs of `fetch` compare it.
    pub text: String,
    pub url: Url,
}

impl Endpoint {
    /// The error is the rule that `text` breaks.
    pub fn parse(text: &str) -> Result<Self, &'static str> {
        let text = text.trim_end_matches('/');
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

    pub fn url_of(&self, path: &str) -> Url {
        let mut url = self.url.clone();
        if !path.is_empty() {
            url.set_path(&[self.url.path().trim_end_matches('/'), path].concat());
        }
        url
    }
}

#[test]
fn a_path_follows_the_prefix_and_keeps_its_escapes() {
    for base in ["https://db.example", "https://db.example/redis"] {
        let endpoint = Endpoint::parse(&format!("{base}/")).unwrap();
        assert_eq!(endpoint.url_of("/get/a%2Fb%25").as_str(), format!("{base}/get/a%2Fb%25"));
    }
}
