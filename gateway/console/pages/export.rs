//! Every record that matches a search, as a download that is written while it is read.

use std::{
    io::{self, BufWriter, Write},
    ops::ControlFlow,
    time::Duration,
};

use bytes::Bytes;
use http::{HeaderValue, StatusCode, header::CONTENT_DISPOSITION};
use http_body_util::{BodyExt, StreamBody};
use hyper::body::Frame;
use tokio::{runtime::Handle, sync::mpsc};

use crate::{
    audit::{
        Event, Record,
        read::{Export, Exporter, Filter, Search, Source},
    },
    console::{Answer, ErrorPage, Visit, person::Person, response::respond},
};

const PIECE_BYTES: usize = 64 << 10;
/// A download that stands still for this long gives up its place.
const MAX_STALL: Duration = Duration::from_secs(60);

/// `None` is the proper end. Without it, the download breaks off, so that a part never passes for the whole.
struct Outlet {
    pieces: mpsc::Sender<Option<Bytes>>,
    runtime: Handle,
}

pub fn export(visit: &Visit) -> Answer {
    let (format, media_type, disposition) = match visit.query().get("format") {
        Some("csv") => (Export::Csv, "text/csv; charset=utf-8", "attachment; filename=audit.csv"),
        Some("jsonl") => (Export::Jsonl, "application/jsonl", "attachment; filename=audit.jsonl"),
        Some("ocsf") => (Export::Ocsf, "application/jsonl", "attachment; filename=audit.ocsf.jsonl"),
        _ => return Err(ErrorPage::field("format", "write csv, jsonl or ocsf")),
    };
    let (filter, sources) = (super::audit::filter(visit)?, visit.records()?);
    let reason = visit.arrival.uri.query();
    visit.record(Record { outcome: Some("exported"), reason, ..Record::new(Event::Decision) })?;

    let (pieces, mut queue) = mpsc::channel(4);
    let (mut outlet, person) = (Outlet { pieces, runtime: visit.runtime.clone() }, visit.person.clone());
    visit.console.exports.start(move || {
        let written = write(&mut outlet, format, &filter, &sources, &person).and_then(|()| outlet.send(None));
        if let Err(error) = written {
            tracing::warn!("an export of the audit log broke off: {error}");
        }
    })?;
    let frames = futures_util::stream::poll_fn(move |context| {
        queue.poll_recv(context).map(|piece| match piece {
            Some(piece) => piece.map(|piece| Ok(Frame::data(piece))),
            None => Some(Err(io::Error::other("the export broke off"))),
        })
    });
    let mut reply =
        respond(StatusCode::OK, media_type, Bytes::new()).map(|_| StreamBody::new(frames).boxed_unsync());
    reply.headers_mut().insert(CONTENT_DISPOSITION, HeaderValue::from_static(disposition));
    Ok(reply)
}

fn write(
    out: &mut Outlet,
    format: Export,
    filter: &Filter,
    sources: &[Source],
    person: &Person,
) -> io::Result<()> {
    let mut exporter = Exporter::start(format, BufWriter::with_capacity(PIECE_BYTES, out))?;
    let mut written = Ok(());
    let searched = Search::new(filter).run(sources, |entry| {
        if person.sees_record(&entry, filter) {
            written = exporter.write(person.redact(entry));
        }
        if written.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    });
    searched.map_err(io::Error::other).and(written)?;
    exporter.finish().map(drop)
}

impl Outlet {
    fn send(&self, piece: Option<Bytes>) -> io::Result<()> {
        let sent = self.runtime.block_on(self.pieces.send_timeout(piece, MAX_STALL));
        sent.map_err(|_| io::Error::other("the browser stopped reading"))
    }
}

impl Write for Outlet {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.send(Some(Bytes::copy_from_slice(bytes))).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
