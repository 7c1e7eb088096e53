//! The admin listener and its probes.

use std::io::Read;

use super::*;

#[test]
fn probes_are_open_under_any_host_name_and_other_paths_are_not() {
    let site = operated();
    site.configure(json!({"admin": {"public_url": "https://admin.example.com"}}));
    let gateway = site.serve();
    for (path, body) in [("/healthz", "alive\n"), ("/readyz", "ready\n")] {
        assert_eq!(get_with(&gateway, path, "host: rebound.example"), (200, body.into()));
    }
    assert_eq!(get_with(&gateway, "/elsewhere", "host: rebound.example").0, 403);
    for host in ["admin.example.com", "localhost:1", "10.0.0.1:8766"] {
        assert_ne!(get_with(&gateway, "/elsewhere", &format!("host: {host}")).0, 403);
    }
    assert_eq!(exchange(&connect(gateway.admin()), "POST /readyz HTTP/1.1\r\n\r\n").0.word(1), "405");
    assert_eq!(gateway.client("alice").prepare("ping", json!({})).path("/healthz").send().status, 404);
}

#[test]
fn idle_connections_cannot_keep_a_probe_out() {
    let site = operated();
    let gateway = site.serve();
    let mut idle: Vec<_> = (0..256).map(|_| connect(gateway.admin())).collect();
    assert_eq!(get(&gateway, "/healthz").0, 200);
    assert_eq!(idle[0].read(&mut [0]).unwrap(), 0);
}

#[test]
fn a_listener_that_cannot_open_stops_the_start() {
    let (site, taken) = (operated(), std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    let address = taken.local_addr().unwrap();
    site.configure(json!({"admin": {"listen": address}}));
    site.run(&["serve"]).exits(2).says(&format!("cannot listen on {address}"));
    // Several of these share a folder, so none of them opens it.
    drop(site.serve_stdio("alice", MODERN));
    site.configure(json!({"admin": {"listen": null, "shutdown_grace": "1s"}}));
    site.run(&["serve"]).exits(2).says("`listen`");
}
