//! Reads a reply's body into text, within a limit on the memory that it takes.

use std::time::Duration;

use reqwest::Response;
use tokio::time::{Instant, timeout};

use super::Download;
use crate::error::BadReply;

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// The limit counts bytes after decompression.
pub(super) async fn whole(
    mut response: Response,
    limit: usize,
    download: Option<&Download>,
) -> reqwest::Result<Result<String, BadReply>> {
    let announced = response.content_length().unwrap_or(0);
    if announced > limit as u64 {
        return Ok(Err(BadReply::TooLarge));
    }
    let mut body = Vec::new();
    if body.try_reserve_exact(announced as usize).is_err() {
        return Ok(Err(BadReply::TooLarge));
    }
    loop {
        if let Some(download) = download {
            download.set_active_until(Instant::now());
        }
        let Some(chunk) = response.chunk().await? else { return Ok(text_within(limit, body)) };
        if let Err(problem) = append_within(limit, &mut body, &chunk) {
            return Ok(Err(problem));
        }
    }
}

/// Reads the start of a failure's body. If the body stalls or breaks off, returns what has arrived.
pub(super) async fn start(mut response: Response, bytes: usize, patience: Duration) -> String {
    let mut body = Vec::new();
    let read = async {
        while body.len() < bytes
            && let Ok(Some(chunk)) = response.chunk().await
        {
            body.extend_from_slice(&chunk);
        }
    };
    timeout(patience, read).await.ok();
    text_within(usize::MAX, body).unwrap_or_default()
}

/// By default a `Vec` could grow to nearly twice the limit, and abort if that allocation fails.
fn append_within(limit: usize, body: &mut Vec<u8>, chunk: &[u8]) -> Result<(), BadReply> {
    let needed = body.len() + chunk.len();
    if needed > limit {
        return Err(BadReply::TooLarge);
    }
    if needed > body.capacity() {
        body.try_reserve_exact(limit.min(2 * needed) - body.len()).or(Err(BadReply::TooLarge))?;
    }
    body.extend_from_slice(chunk);
    Ok(())
}

fn text_within(limit: usize, mut body: Vec<u8>) -> Result<String, BadReply> {
    if body.starts_with(BYTE_ORDER_MARK) {
        body.drain(..BYTE_ORDER_MARK.len());
    }
    String::from_utf8(body).or_else(|invalid| {
        // The lossy copy replaces each invalid sequence with a three-byte character.
        let bytes = invalid.as_bytes();
        let added = 2 * bytes.utf8_chunks().count();
        let fits = bytes.len() + added <= limit;
        fits.then(|| String::from_utf8_lossy(bytes).into_owned()).ok_or(BadReply::TooLarge)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_body_fills_the_limit_and_reserves_no_more() {
        for chunk_bytes in 1..=100 {
            let (mut body, chunk) = (Vec::new(), vec![b' '; chunk_bytes]);
            while append_within(100, &mut body, &chunk).is_ok() {}
            assert_eq!(body.len(), 100 - 100 % chunk_bytes);
            assert!(body.capacity() <= 100);
        }
    }

    #[test]
    fn bad_bytes_count_as_what_they_become() {
        assert_eq!(text_within(100, vec![0xff; 30]).unwrap().len(), 90);
        assert_eq!(text_within(100, vec![0xff; 40]), Err(BadReply::TooLarge));
    }
}
