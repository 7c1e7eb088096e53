//! Writing a stream that stands open for days. hyper would keep 16 KiB of buffers for each.

use std::{future::pending, io};

use bytes::Bytes;
use http::{HeaderValue, Response, header::CONNECTION};
use http_body_util::BodyExt;
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    sync::mpsc,
};

use super::body::{Body, Work};

/// What a client may still send, such as the end of an empty body.
const MAX_STRAY_BYTES: usize = 4 << 10;

/// Takes the body of an HTTP/1.1 response. hyper is left to write a head that announces chunks.
pub(super) fn detach(response: &mut Response<Body>) -> Body {
    response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
    let silent = Body::events(Bytes::new(), mpsc::channel(1).1, Work::new(pending(), None));
    std::mem::replace(response.body_mut(), silent)
}

/// Writes the chunks that follow the head, until the body ends or the client hangs up.
pub(super) async fn write(
    mut body: Body,
    stream: &mut (impl AsyncRead + AsyncWrite + Unpin),
) -> io::Result<()> {
    let (mut stray, mut stray_bytes) = ([0; 32], 0);
    while stray_bytes <= MAX_STRAY_BYTES {
        tokio::select! {
            biased;
            read = stream.read(&mut stray) => match read? {
                0 => break,
                length => stray_bytes += length,
            },
            frame = body.frame() => {
                let Some(Ok(frame)) = frame else {
                    stream.write_all(&chunk(b"")).await?;
                    return stream.shutdown().await;
                };
                if let Some(data) = frame.into_data().ok().filter(|data| !data.is_empty()) {
                    stream.write_all(&chunk(&data)).await?;
                    stream.flush().await?;
                }
            }
        }
    }
    Ok(())
}

/// An empty one ends the body.
fn chunk(data: &[u8]) -> Vec<u8> {
    [format!("{:x}\r\n", data.len()).as_bytes(), data, b"\r\n"].concat()
}
