//! Whether each `[inspect]` scanner gives a verdict.

use futures_util::future::join_all;

use super::{
    report::{Area, Report},
    secrets::Unfilled,
};
use crate::{
    config::{Folder, Settings, Stage},
    inspect::{Question, Scanner},
    json::{Members, Text},
    model::Digest,
    record::Who,
    wire::names::method,
};

pub async fn check(
    settings: &Settings,
    folder: &Folder,
    unfilled: &Unfilled<'_>,
    offline: bool,
    report: &mut Report,
) {
    let mut usable = Vec::new();
    for own in &settings.scanners {
        let table = format!("inspect.{}", own.name);
        if own.secret.is_none() {
            let help = "add a `secret`, so that the scanner can tell the gateway from anyone else";
            report.on(Area::Scanners, &table).warning("its posts are not signed", help);
        }
        if unfilled.under(&table) {
            report.on(Area::Scanners, &table).skipped("a secret is missing");
            continue;
        }
        match Scanner::new(own, &folder.root) {
            Ok(scanner) => usable.push((table, scanner, own.on.first().copied().unwrap_or(Stage::Arguments))),
            Err(error) => report.on(Area::Scanners, &table).failed(error),
        }
    }
    let asking = usable.iter().map(async |(_, scanner, stage)| {
        if offline { None } else { Some(scanner.ask(&trial(*stage, &empty(*stage))).await) }
    });
    for ((table, scanner, _), answer) in usable.iter().zip(join_all(asking).await) {
        if !scanner.is_tamper_proof() {
            let message = "what it is shown, and its verdicts, cross the network in the clear";
            report.on(Area::Scanners, table).warning(message, "give it an https `url`");
        }
        let check = report.on(Area::Scanners, table);
        match answer {
            None => check.skipped("`--offline` was given"),
            Some(Ok(answer)) => check.ok(format_args!("it answered `{}` to an empty call", answer.verdict)),
            Some(Err(failure)) => {
                check.error(failure, "every call that it covers is denied until it answers")
            }
        }
    }
}

fn empty(stage: Stage) -> Members {
    match stage {
        Stage::Arguments => Members::default().with("arguments", Text::EMPTY_OBJECT),
        Stage::Results => {
            Members::default().with("result", Members::default().with("content", Text::array([])).to_text())
        }
    }
}

fn trial(stage: Stage, content: &Members) -> Question<'_> {
    Question {
        stage,
        method: method::CALL_TOOL,
        item: "pinwall/doctor",
        who: Who { caller: Some("doctor"), ..Who::default() },
        args_hash: Digest::of(b"{}"),
        trace_id: None,
        content,
    }
}
