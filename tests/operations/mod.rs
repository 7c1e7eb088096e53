//! Probes, shutdown, telemetry and overload.

mod probes;
mod shutdown;

use std::{
    io::{BufReader, Write},
    net::{SocketAddr, TcpStream},
};

use crate::support::*;

/// A site with an admin listener.
fn operated() -> Site {
    let site = Site::new();
    site.configure(json!({"admin": {"listen": "127.0.0.1:0"}}));
    site
}

fn connect(address: SocketAddr) -> TcpStream {
    let socket = TcpStream::connect(address).unwrap();
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    socket
}

/// The status and body of a GET on the admin listener.
fn get(gateway: &Gateway, path: &str) -> (u16, String) {
    get_with(gateway, path, "host: localhost")
}

fn get_with(gateway: &Gateway, path: &str, headers: &str) -> (u16, String) {
    let (head, body) =
        exchange(&connect(gateway.admin()), &format!("GET {path} HTTP/1.1\r\n{headers}\r\n\r\n"));
    (head.word(1).parse().unwrap(), body)
}

fn exchange(mut socket: &TcpStream, request: &str) -> (Head, String) {
    socket.write_all(request.as_bytes()).unwrap();
    let mut socket = BufReader::new(socket);
    let head = Head::read(&mut socket).unwrap();
    let body = head.read_body(&mut socket).unwrap();
    (head, String::from_utf8(body).unwrap())
}
