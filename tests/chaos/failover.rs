//! The loss of a PostgreSQL primary.

use super::{fleet::Database, *};

#[test]
#[ignore = "needs PostgreSQL and PgBouncer"]
fn no_key_is_forgotten_and_nothing_is_sent_before_the_standby_has_it() {
    let site = Site::new();
    let (bank, cluster) = (site.bank(Transport::Http, MODERN, &["transfer"]), Cluster::new(&site));
    let gateways = [site.serve(), site.serve()];
    let clients = gateways.each_ref().map(|gateway| gateway.client("alice"));
    let results: Vec<_> = (0..20).map(|amount| payment(&clients[amount % 2], amount).send().ran()).collect();
    site.run(&["doctor"]).says("it answers");

    cluster.standby().crash();
    let waiting = payment(&clients[0], 20).start();
    let is_waiting =
        "SELECT 1 FROM pg_stat_activity WHERE wait_event = 'SyncRep' AND query LIKE '%pinwall_apply%'";
    eventually("a commit to wait for the standby", || {
        let url = cluster.primary().url().replace("verify-full", "require");
        !cluster
            .primary()
            .run("psql", &["--no-align", "--tuples-only", "--command", is_waiting, &url])
            .is_empty()
    });
    assert_eq!(bank.count("transfer"), 20);
    cluster.standby().start();
    let last = waiting.finish().ran();

    cluster.crash();
    cluster.start();
    for (amount, result) in results.iter().chain([&last]).enumerate() {
        let retry = payment(&clients[(amount + 1) % 2], amount);
        let reply = wait_for("the new primary", || Some(retry.send()).filter(Reply::succeeded));
        assert_eq!(reply.replayed(), *result);
    }
    payment(&clients[0], 21).send().ran();
    assert_eq!(bank.count("transfer"), 22);
}
