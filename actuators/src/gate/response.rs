//! What a client hears from the gate.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http::header::ALT_SVC;
use http::{Response, StatusCode};
use http_body_util::BodyExt;
use hyper::body::{Frame, SizeHint};
use sendonce_core::Error;

use crate::upstream::{Answer, Body, strip_hop_by_hop};

/// The gate's own answer, for a client.
pub fn refusal(status: StatusCode, error: &Error) -> Response<Body> {
    Answer::refusal(status, error).into_response()
}

/// Takes out of a response whatever would make a client send again or go around the gate.
pub(super) fn for_client(response: Response<Body>) -> Response<Body> {
    let (head, body) = response.into_parts();
    let mut response = Response::new(FlushBeforeFailing { body, failure: None }.boxed());
    *response.status_mut() = match head.status.as_u16() {
        // A 407 would read as the gate's own, and ask for the request again with a password.
        100..200 | 407 | 408 | 421 => StatusCode::BAD_GATEWAY,
        _ => head.status,
    };
    *response.headers_mut() = head.headers;
    strip_hop_by_hop(response.headers_mut());
    response.headers_mut().remove(ALT_SVC);
    response
}

/// If a body fails at once, hyper closes the socket with the head still unwritten, and Chromium sends
/// the request again. Holding the failure back for one poll lets the head out.
struct FlushBeforeFailing {
    body: Body,
    failure: Option<Error>,
}

impl hyper::body::Body for FlushBeforeFailing {
    type Data = Bytes;
    type Error = Error;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, Error>>> {
        if let Some(failure) = self.failure.take() {
            return Poll::Ready(Some(Err(failure)));
        }
        match ready!(Pin::new(&mut self.body).poll_frame(cx)) {
            Some(Err(failure)) => {
                self.failure = Some(failure);
                cx.waker().wake_by_ref();
                Poll::Pending
            }
            frame => Poll::Ready(frame),
        }
    }

    fn is_end_stream(&self) -> bool {
        self.failure.is_none() && self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
