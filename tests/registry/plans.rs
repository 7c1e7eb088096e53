//! `review --plan` and `publish --plan`.

use super::*;

fn planned() -> (Site, Mock, String) {
    let (site, bank) = pinned_bank();
    ["statement", "transfer", "unwanted"].into_iter().for_each(|name| bank.offer(tool(name)));
    release(&site, &bank, "balance", reworded());
    site.run(&["review", "--plan", "plan.toml"]).exits(0).says("4 rows");
    let plan = site.read("plan.toml");
    (site, bank, plan)
}

/// Fills in two rows and deletes one.
fn decided(plan: &str) -> String {
    let rows = plan.lines().filter(|line| !line.contains("bank/unwanted"));
    let fill = |row: &str| match row.contains("bank/transfer") {
        true => row.replace("\"\"", r#""irreversible", bind = ["account=tenant"]"#),
        false => row.replace("\"\"", "\"read\""),
    };
    rows.map(fill).collect::<Vec<_>>().join("\r\n")
}

#[test]
fn one_edit_publishes_many_tools() {
    let (site, _bank, plan) = planned();
    assert_refused(&site, "--plan plan.toml", "no-class");
    site.run(&["review", "--plan", "plan.toml"]).exits(2).says("may hold decisions");
    publish(&site, "--plan plan.toml --side-effect read").exits(2);

    site.write("plan.toml", decided(&plan));
    publish(&site, "--plan plan.toml").exits(0).says("Published 3 items");
    assert_eq!(newest_pin(&site, "transfer")["terms"], json!({"bind": {"account": "tenant"}}));
    assert_eq!(differences(&site), ["bank/unwanted new -"]);
    publish(&site, "--plan plan.toml").exits(0).says("skipped 3 unchanged");
}

#[test]
fn a_plan_holds_only_for_the_definitions_that_it_was_written_for() {
    let (site, bank, plan) = planned();
    site.write("plan.toml", decided(&plan));
    release(&site, &bank, "transfer", json!({"description": "Swapped."}));
    assert_refused(&site, "--plan plan.toml", "unexpected");
}

#[test]
fn every_bad_row_is_named_with_its_line() {
    let (site, _bank, plan) = planned();
    let line = 1 + plan.lines().position(|line| line.contains("bank/statement")).unwrap();
    site.write(
        "plan.toml",
        plan.replacen("\"\"", "\"reed\"", 1).replacen("\"\"", "\"read\", opne = true", 1),
    );
    publish(&site, "--plan plan.toml").exits(2).says(&format!("plan.toml:{line}:")).says("reed").says("opne");
    site.write("plan.toml", plan.replace("format = 1", "format = 3"));
    publish(&site, "--plan plan.toml").exits(2).says("newer pinwall");
}
