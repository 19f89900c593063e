//! The `Retry-After` header: seconds or an HTTP date (RFC 9110, section 10.2.3).

use std::time::{Duration, SystemTime};

use chrono::{DateTime, NaiveDate, NaiveDateTime};

const LONGEST: Duration = Duration::from_secs(60);
/// The wait when the header says now or a past time. The server has just refused a request, so an
/// immediate retry is unlikely to help.
const BRIEF: Duration = Duration::from_secs(1);

pub(crate) fn parse_retry_after(header: &str, now: SystemTime) -> Option<Duration> {
    let header = header.trim();
    let wait = match header.parse::<f64>() {
        Ok(seconds) if !seconds.is_finite() => return None,
        Ok(seconds) if seconds <= 0.0 => BRIEF,
        Ok(seconds) => Duration::from_millis((seconds * 1000.0).round().max(1.0) as u64),
        Err(_) => parse_date(header)?.duration_since(now).unwrap_or_default().max(BRIEF),
    };
    Some(wait.min(LONGEST))
}

/// Servers also send RFC 2822 and ISO 8601 dates. A date with no zone is read as UTC.
fn parse_date(text: &str) -> Option<SystemTime> {
    let without_weekday = text.split_once(", ").map_or(text, |(_, rest)| rest);
    let zoned = DateTime::parse_from_rfc2822(&without_weekday.replace("UTC", "GMT"));
    let date = (zoned.or_else(|_| text.parse()).map(|date| date.naive_utc()))
        .or_else(|_| text.parse::<NaiveDateTime>())
        .or_else(|_| text.parse::<NaiveDate>().map(NaiveDateTime::from));
    date.map(|date| date.and_utc().into()).or_else(|_| httpdate::parse_http_date(text)).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn seconds_and_dates() {
        let now = httpdate::parse_http_date("Wed, 21 Oct 2015 07:28:00 GMT").unwrap();
        for (header, millis) in [
            (" 7 ", Some(7000)),
            ("1.1", Some(1100)),
            ("0.2", Some(200)),
            ("0", Some(1000)),
            ("-5", Some(1000)),
            ("1e300", Some(60_000)),
            ("Wed, 21 Oct 2015 07:28:30 GMT", Some(30_000)),
            ("Wed, 21 Oct 2015 07:27:00 GMT", Some(1000)),
            ("Wed, 21 Oct 2015 09:28:30 +0200", Some(30_000)),
            ("2015-10-21T07:28:30.500Z", Some(30_500)),
            ("2015-10-22", Some(60_000)),
            ("Wed Oct 21 07:28:30 2015", Some(30_000)),
            ("", None),
            ("NaN", None),
            ("inf", None),
            ("soon", None),
        ] {
            let wait = parse_retry_after(header, now);
            assert_eq!(wait.map(|wait| wait.as_millis()), millis, "{header:?}");
        }
    }

    #[test]
    fn any_header_gives_no_hint_or_one_within_the_cap() {
        let mut random = fastrand::Rng::with_seed(1);
        let samples = ["Fri, 01 Jan 2100 00:00:00 GMT", "Sun Nov  6 08:49:37 1994", "-12.5e10"];
        for _ in 0..20_000 {
            let mut header: Vec<char> = samples[random.usize(..samples.len())].chars().collect();
            for _ in 0..random.usize(1..4) {
                let at = random.usize(..header.len());
                header[at] = if random.bool() { random.digit(10) } else { random.char(..) };
            }
            let header = String::from_iter(header);
            let wait = parse_retry_after(&header, SystemTime::UNIX_EPOCH);
            assert!(wait.is_none_or(|wait| !wait.is_zero() && wait <= LONGEST), "{header:?}");
        }
    }
}
