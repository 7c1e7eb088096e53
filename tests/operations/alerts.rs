//! The shipped alert rules, against a real `/metrics`.

use super::*;

#[test]
fn every_series_and_label_that_they_use_is_there_from_the_start() {
    let site = operated();
    let _bank = site.bank(Transport::Http, MODERN, &["balance"]);
    let gateway = site.serve();
    eventually("the first reading of the store", || metric(&gateway, "pinwall_store_up", &[]) == 1.0);
    let page = get(&gateway, "/metrics").1;

    let file: Value = yaml_serde::from_str(&shipped("deploy/alerts.yml")).unwrap();
    let rules = file["groups"][0]["rules"].as_array().unwrap();
    // `up` is Prometheus's own.
    for rule in rules.iter().filter(|rule| rule["alert"] != "PinwallNotScraped") {
        let (expression, summary) =
            (rule["expr"].as_str().unwrap(), rule["annotations"]["summary"].to_string());
        let is_ours = |word: &&str| word.starts_with("pinwall_") && *word != "pinwall_upstream";
        let name = words(expression).find(is_ours).unwrap();
        let is_sample = |line: &&str| words(line).next() == Some(name);
        let samples: String = page.lines().filter(is_sample).collect();
        assert_contains(&samples, name);

        let labels = summary.split("$labels.").skip(1).filter_map(|rest| words(rest).next());
        for label in labels.filter(|label| *label != "instance") {
            assert_contains(&samples, &format!("{label}=\""));
        }
        for value in expression.split('"').skip(1).step_by(2).flat_map(|values| values.split('|')) {
            assert_contains(&samples, &format!("=\"{value}\""));
        }
    }
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_')
}
