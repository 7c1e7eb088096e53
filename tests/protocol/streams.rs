//! The framing of a stream that stands open, which the gateway writes itself.

use std::{
    io::{BufReader, ErrorKind, Read, Write},
    net::TcpStream,
    time::Instant,
};

use crate::support::*;

/// Opens a session's stream, which ends its earlier one.
fn open(gateway: &Gateway, session: &str, version: &str, more: &str) -> (Head, BufReader<TcpStream>) {
    let (mut socket, key) = (TcpStream::connect(gateway.address).unwrap(), api_key("alice"));
    socket.set_read_timeout(Some(WAIT_TIMEOUT)).unwrap();
    let headers = format!("host: localhost\r\nauthorization: Bearer {key}\r\nmcp-session-id: {session}\r\n");
    socket.write_all(format!("GET /mcp HTTP/{version}\r\n{headers}{more}\r\n").as_bytes()).unwrap();
    let mut socket = BufReader::new(socket);
    let head = Head::read(&mut socket).unwrap();
    assert_eq!(head.word(1), "200");
    (head, socket)
}

/// Until the gateway closes or resets the connection.
fn rest(socket: BufReader<TcpStream>) -> String {
    let (mut rest, began) = (String::new(), Instant::now());
    for byte in socket.bytes() {
        // Keep-alive comments would put off the socket's own timeout for ever.
        assert!(began.elapsed() < WAIT_TIMEOUT, "the stream stays open");
        match byte {
            Err(error) if error.kind() == ErrorKind::ConnectionReset => break,
            byte => rest.push(byte.unwrap().into()),
        }
    }
    rest
}

#[test]
fn a_standing_stream_is_framed_for_its_version_and_ends_cleanly() {
    let site = Site::new();
    site.bank(Transport::Http, MODERN, &["balance"]);
    let gateway = site.serve();
    let greeting = gateway.client_at("alice", LEGACY).greet();
    let session = greeting.header("mcp-session-id").unwrap();

    let (head, mut chunked) = open(&gateway, session, "1.1", "transfer-encoding: chunked\r\n");
    assert!(head.is_chunked() && head.headers["connection"] == "close");
    chunked.get_mut().write_all(b"0\r\n\r\n").unwrap();
    let (head, plain) = open(&gateway, session, "1.0", "");
    assert!(!head.is_chunked());
    let (_, mut noisy) = open(&gateway, session, "1.1", "");

    let comment = rest(plain);
    assert!(comment.starts_with(':'), "{comment:?}");
    assert_eq!(rest(chunked), format!("{:x}\r\n{comment}\r\n0\r\n\r\n", comment.len()));
    noisy.get_mut().write_all(&[b' '; 8 << 10]).unwrap();
    assert_lacks(&rest(noisy), "0\r\n\r\n");
}
