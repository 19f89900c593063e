//! What a helper does when the server finds a request, or its reply, too large.

use crate::error::{Error, Result};
use crate::limits::KIB;
use crate::protocol::script::hash_of;

/// A server that refuses a slice of this size would refuse any other.
const SMALLEST_SLICE: usize = KIB;

/// Some bytes of a long text, with the length and the SHA-1 of the whole text.
pub(crate) struct Slice {
    pub bytes: Vec<u8>,
    pub length: usize,
    pub hash: String,
}

/// Halves `count` if `error` says that so many items were too large. Returns whether to ask again.
pub(crate) fn halve(count: &mut usize, error: &Error) -> bool {
    let is_halved = error.kind.is_too_large() && *count > 1;
    if is_halved {
        *count /= 2;
    }
    is_halved
}

/// `read` is given the position of a slice's first byte, and the slice's size. Returns `None` if
/// the text changed between the reads.
pub(crate) async fn read_in_slices<Read>(
    mut size: usize,
    read: impl Fn(usize, usize) -> Read,
) -> Result<Option<Vec<u8>>>
where
    Read: Future<Output = Result<Slice>>,
{
    let mut text = Vec::new();
    loop {
        let Slice { bytes, length, hash } = match read(text.len(), size).await {
            Err(error) if size > SMALLEST_SLICE && halve(&mut size, &error) => continue,
            slice => slice?,
        };
        text.extend_from_slice(&bytes);
        if bytes.is_empty() || text.len() >= length {
            return Ok((hash_of(&text) == hash).then_some(text));
        }
    }
}
