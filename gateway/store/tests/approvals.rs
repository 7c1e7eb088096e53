use futures_util::future::join_all;

use super::*;

on_both!(
    a_grant_covers_one_run_of_exactly_that_request,
    nobody_approves_their_own_call_and_a_denial_holds,
    approvals_expire,
    a_call_that_did_not_run_gets_its_approval_back,
    a_request_waits_for_the_decision,
    open_approvals_have_a_quota_for_each_principal,
);

impl Replica {
    async fn opens(&self, ask: &Ask) -> ApprovalId {
        match self.hears(ask).await {
            Heard::Pending(approval) => approval,
            other => panic!("no approval is pending: {other:?}"),
        }
    }

    async fn grant(&self, approval: ApprovalId) {
        self.decide(approval, Decision::Grant, by("dana")).await.unwrap().unwrap();
    }
}

async fn a_grant_covers_one_run_of_exactly_that_request(db: &Database) {
    let (one, two, ask) = (db.replica(), db.replica(), Ask::keyed("k").held());
    let approval = one.opens(&ask).await;
    assert_eq!(two.opens(&ask).await, approval);
    assert_eq!((one.opened.lock().clone(), two.opened.lock().len()), (vec![approval], 0));
    assert_eq!(two.approval(approval).await.unwrap().unwrap().1, ask.arguments);
    one.grant(approval).await;
    for other in [
        ask.of(500),
        ask.by("bob"),
        ask.with(|ask| ask.version.major = 2),
        ask.with(|ask| ask.item.name = "close".into()),
    ] {
        assert_ne!(two.opens(&other).await, approval);
    }

    let rival = Ask::keyed("rival").held();
    let admissions = join_all([one.admit(&ask), two.admit(&rival)]).await;
    assert_eq!(
        admissions.iter().filter(|admission| matches!(admission, Ok(ReserveResult::Permit(_)))).count(),
        1
    );
    let records = one.audit_records().await;
    assert_eq!([&records[1]["approval_id"], &records[1]["approver"]], [&approval.to_string(), "dana"]);
    let origin = one.approval(approval).await.unwrap().unwrap().0.origin;
    assert_eq!(one.calls_like(origin, 5).await.unwrap().len(), 1);
}

async fn nobody_approves_their_own_call_and_a_denial_holds(db: &Database) {
    let one = db.replica();
    let ask = Ask::keyed("k").held().with(|ask| ask.principal.subject = Some("carol".into()));
    let approval = one.opens(&ask).await;
    let decide = async |decision, name| one.decide(approval, decision, by(name)).await.unwrap();
    for name in ["alice", " Alice", "carol"] {
        assert_eq!(decide(Decision::Grant, name).await, Err(DecisionError::OwnRequest));
    }
    assert_eq!(decide(Decision::Grant, "dana").await, Ok(()));
    assert_eq!(decide(Decision::Deny, "erin").await, Ok(()));
    assert_eq!(decide(Decision::Grant, "dana").await, Err(DecisionError::Closed(ApprovalState::Denied)));
    assert_eq!(one.hears(&ask).await, Heard::Denied(approval));
    assert_eq!(one.hears(&Ask::keyed("another key").held()).await, Heard::Denied(approval));
    assert_eq!(one.outcomes().await, ["granted", "denied"]);
}

async fn approvals_expire(db: &Database) {
    let (one, ask) = (db.replica(), Ask::keyed("k").held());
    let undecided = one.opens(&ask).await;
    db.advance(61 * MINUTE);
    let too_late = one.decide(undecided, Decision::Grant, by("dana")).await.unwrap();
    assert_eq!(too_late, Err(DecisionError::Closed(ApprovalState::Expired)));
    assert_eq!(one.approvals(false, 10).await.unwrap(), []);

    let unused = one.opens(&ask).await;
    one.grant(unused).await;
    db.advance(61 * MINUTE);
    assert!(one.opens(&ask).await > unused);
    assert_eq!(one.approvals(true, 10).await.unwrap().len(), 3);
    assert_eq!(one.history(unused).await.unwrap().len(), 1);
    db.advance(2 * DAY);
    one.ledger().upkeep().await.unwrap();
    assert_eq!(one.approvals(true, 10).await.unwrap(), []);
    assert_eq!(one.history(unused).await.unwrap(), []);
}

async fn a_call_that_did_not_run_gets_its_approval_back(db: &Database) {
    let (one, ask) = (db.replica(), Ask::keyed("k").held());
    one.grant(one.opens(&ask).await).await;
    one.permit(&ask).await.release(record("released")).await;
    let (call, late) = one.lose(&ask).await;
    let other = Ask::keyed("other").held();
    one.opens(&other).await;

    one.resolve(call, Resolution::NotDone, by("dana")).await.unwrap().unwrap();
    assert_eq!(one.hears(&other).await, Heard::Fresh);
    late.settle("it ran after all".into(), record("late")).await.unwrap();
    one.opens(&other).await;
}

async fn a_request_waits_for_the_decision(db: &Database) {
    let (one, two) = (db.replica(), db.replica());
    for decision in [Decision::Deny, Decision::Grant] {
        let ask = Ask::keyless().of(decision as usize).held().patient();
        let (heard, approval) = tokio::join!(one.hears(&ask), async {
            eventually(async || !one.opened.lock().is_empty()).await;
            let approval = one.opened.lock().remove(0);
            two.decide(approval, decision, by("dana")).await.unwrap().unwrap();
            approval
        });
        assert_eq!(heard, if decision == Decision::Grant { Heard::Fresh } else { Heard::Denied(approval) });
    }
    one.opens(&Ask::keyless().held().with(|ask| ask.access.approval_wait = Duration::from_millis(20))).await;
}

async fn open_approvals_have_a_quota_for_each_principal(db: &Database) {
    let (one, ask) =
        (db.replica_with(Limits { open_approvals: 2, ..Limits::default() }), Ask::keyless().held());
    let first = one.opens(&ask.of(1)).await;
    one.opens(&ask.of(2)).await;
    assert_eq!(one.hears(&ask.of(3)).await, Heard::TooMany);
    assert_eq!(one.opens(&ask.of(1)).await, first);
    one.opens(&ask.of(3).by("bob")).await;
    one.grant(first).await;
    one.opens(&ask.of(3)).await;
}
