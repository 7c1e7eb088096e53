//! Toolsets, deferred discovery, the search model and `pinwall eval`.

mod deferred;
mod eval;
#[cfg(feature = "embeddings")]
mod model;
mod toolsets;

use std::{
    io::{BufReader, Write},
    net::TcpStream,
};

use crate::support::*;

/// Pins read-only tools with these descriptions, under the upstream `shop`.
fn shop(site: &Site, tools: &[(&str, &str)]) -> Mock {
    let shop = site.mock("shop", Transport::Http, MODERN);
    for (name, description) in tools {
        shop.offer(json!({"name": name, "description": description, "inputSchema": {"type": "object"}}));
    }
    site.pin("shop/*", "read", &[]);
    shop
}

fn deferring() -> Site {
    let site = Site::new();
    site.caller("alice", json!({"discovery": "deferred"}));
    site
}

#[track_caller]
fn search(client: &Client, query: &str) -> Vec<String> {
    let found = client.call("search_tools", json!({"query": query})).ran();
    found["tools"].as_array().unwrap().iter().map(|hit| hit["name"].as_str().unwrap().to_owned()).collect()
}

/// A web server on loopback that answers each request with a status and a body. Returns its URL too.
fn web_server(
    answer: impl Fn(&Head, &[u8]) -> (u16, Vec<u8>) + Clone + Send + 'static,
) -> (String, impl Sized) {
    let port = Port::reserve();
    let listener = Listener::open(port.address, move |mut stream: &TcpStream| {
        let mut reader = BufReader::new(stream);
        let Ok(head) = Head::read(&mut reader) else { return };
        let (status, body) = answer(&head, &head.read_body(&mut reader).unwrap());
        let head =
            format!("HTTP/1.1 {status} X\r\nconnection: close\r\ncontent-length: {}\r\n\r\n", body.len());
        stream.write_all(&[head.as_bytes(), &body].concat()).ok();
    });
    (format!("http://{}", port.address), (listener, port))
}
