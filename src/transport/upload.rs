//! Sends a large body in parts, so that an early answer is read.
//!
//! A server may answer 413 and close during the upload. Given the whole body, hyper writes until a
//! write fails, and reports the broken pipe in place of the answer.

use std::convert::Infallible;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http_body::{Body, Frame, SizeHint};
use tokio::task::{JoinHandle, spawn, yield_now};

use crate::limits::KIB;

const PART_BYTES: usize = 256 * KIB;

struct InParts {
    rest: Bytes,
    /// Completes once the runtime has polled its sockets again. The pause is a separate task,
    /// because hyper would poll a plain `yield_now` twice in a row.
    pause: Option<JoinHandle<()>>,
}

pub(super) fn body(bytes: Bytes) -> reqwest::Body {
    if bytes.len() <= PART_BYTES {
        return bytes.into();
    }
    reqwest::Body::wrap(InParts { rest: bytes, pause: None })
}

impl Body for InParts {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        if self.rest.is_empty() {
            return Poll::Ready(None);
        }
        let pause = self.pause.get_or_insert_with(|| spawn(yield_now()));
        ready!(Pin::new(pause).poll(context)).ok();
        self.pause = None;
        let length = PART_BYTES.min(self.rest.len());
        Poll::Ready(Some(Ok(Frame::data(self.rest.split_to(length)))))
    }

    fn is_end_stream(&self) -> bool {
        self.rest.is_empty()
    }

    fn size_hint(&self) -> SizeHint {
        SizeHint::with_exact(self.rest.len() as u64)
    }
}
