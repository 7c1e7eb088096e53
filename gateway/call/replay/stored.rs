//! The form in which the ledger keeps a result.

use bytes::Bytes;

use crate::{
    call::inspection::is_denial,
    json::{Members, ObjectWriter, Text},
    store::Answer,
    wire::RpcError,
};

const FORMAT: u8 = 1;

pub(super) type Outcome = Result<Members, RpcError>;

pub(in crate::call) fn pack(outcome: &Outcome) -> Answer {
    let mut stored = ObjectWriter::with_capacity(outcome.as_ref().map_or(0, Members::size) + 32);
    stored.integer("format", FORMAT);
    match outcome {
        Ok(result) => {
            stored.object("result", |out| result.iter().for_each(|(key, value)| _ = out.raw(key, value)))
        }
        Err(error) => stored.raw("error", error.to_text().raw()),
    };
    let is_success = |result: &Members| {
        (result.get("isError") != Some(&Text::TRUE) || is_denial(result))
            && result.get("requestState").is_none()
    };
    Answer { body: stored.finish().bytes().clone(), has_failed: !outcome.as_ref().is_ok_and(is_success) }
}

/// `None` for a result that this release cannot read. The call still ran.
pub(super) fn unpack(stored: Bytes) -> Option<Outcome> {
    let stored = Members::of(&Text::parse(stored, usize::MAX).ok()?);
    stored.get("format")?.raw().as_i64().filter(|format| *format == i64::from(FORMAT))?;
    let error = || RpcError::read(stored.get("error")?).map(Err);
    stored.get("result").map(|result| Ok(Members::of(result))).or_else(error)
}
