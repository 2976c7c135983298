//! The dashboard and the alert rules, against promtool and a real metrics page.

use netns_tests::{Namespace, cache_directory, wait_for};
use serde_json::{Value, json};

use crate::metrics::get;
use crate::site::Site;

const DIRECTORY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../packaging/monitoring");
const ALERTS: &str = include_str!("../../../packaging/monitoring/alerts.yml");
const DASHBOARD: &str = include_str!("../../../packaging/monitoring/dashboard.json");
const MANUAL: &str = include_str!("../../../docs/monitoring.md");

fn promtool() -> String {
    let program = cache_directory().join("tools/bin/promtool");
    assert!(program.exists(), "promtool is missing: use `make setup`");
    format!("'{}'", program.display())
}

/// Joins the chunks of an HTTP body.
fn unchunk(mut body: &str) -> String {
    let mut whole = String::new();
    while let Some((len, rest)) = body.split_once("\r\n") {
        let (chunk, rest) = rest.split_at(usize::from_str_radix(len, 16).unwrap());
        whole += chunk;
        body = &rest[2..];
    }
    whole
}

/// The words of `text` that begin like one of our metrics.
fn metrics_in(text: &str) -> impl Iterator<Item = &str> {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    words.filter(|word| word.starts_with("wg_daemon_"))
}

/// The values that the selectors in `text` ask of this label.
fn values_in<'a>(text: &'a str, label: &str) -> Vec<&'a str> {
    let starts = ["=\"", "!=\"", "=~\""].map(|operator| format!("{label}{operator}"));
    let rests = starts
        .iter()
        .flat_map(|start| text.split(start.as_str()).skip(1));
    rests
        .flat_map(|rest| rest.split('"').next().unwrap().split('|'))
        .collect()
}

#[test]
fn the_alerts_fire_when_they_should_and_the_dashboards_queries_parse() {
    let (host, promtool) = (Namespace::new(), promtool());
    host.run(&format!(
        "cd '{DIRECTORY}'; {promtool} check rules --lint-fatal alerts.yml
         {promtool} test rules alerts.test.yml"
    ));

    let dashboard: Value = DASHBOARD.replace("$__rate_interval", "5m").parse().unwrap();
    let panels = dashboard["panels"].as_array().unwrap().iter();
    let targets = panels.flat_map(|panel| panel["targets"].as_array().unwrap());
    let rule = |(number, target): (_, &Value)| json!({"record": format!("query{number}"), "expr": target["expr"]});
    let rules = Vec::from_iter(targets.enumerate().map(rule));
    let file = json!({"groups": [{"name": "dashboard", "rules": rules}]});
    let said = host.run(&format!(
        "{promtool} check rules /dev/stdin <<'END'\n{file}\nEND"
    ));
    assert!(
        said.contains(&format!("{} rules found", rules.len())) && !rules.is_empty(),
        "{said}"
    );
}

#[test]
fn the_page_is_well_formed_and_has_all_that_the_dashboard_alerts_and_manual_name() {
    let site = Site::new();
    site.configure("", "AllowedIPs = 10.0.0.2\nPersistentKeepalive = 25");
    site.run("wg-daemon up wg0 --metrics 9586");
    let page = wait_for("a peer's problem", || {
        let answer = get(&site.namespace, "/metrics");
        let page = unchunk(answer.split_once("\r\n\r\n").unwrap().1);
        page.contains("peer_problem{").then_some(page)
    });
    site.write("page", &page, 0o644);
    site.run(&format!("{} check metrics <page", promtool()));

    for text in [ALERTS, DASHBOARD, MANUAL] {
        assert!(metrics_in(text).count() >= 5);
        for metric in metrics_in(text) {
            assert!(page.contains(&format!("\n{metric}{{")), "no {metric}");
        }
    }
    for metric in metrics_in(&page) {
        assert!(
            MANUAL.contains(&format!("`{metric}`")),
            "{metric} is not in the manual"
        );
    }
    for label in ["code", "reason"] {
        let (named, served) = (values_in(ALERTS, label), values_in(&page, label));
        assert!(
            !named.is_empty() && named.iter().all(|it| served.contains(it)),
            "{named:?}"
        );
    }
}
