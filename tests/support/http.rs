//! Just enough HTTP/1.1, written by hand so that tests see and control every byte.

use std::{
    collections::BTreeMap,
    io::{self, BufRead},
};

/// A request's or a response's first line, and its headers by lower-case name.
pub struct Head {
    pub line: String,
    pub headers: BTreeMap<String, String>,
}

impl Head {
    pub fn read(from: &mut impl BufRead) -> io::Result<Self> {
        let line = read_line(from)?;
        let mut headers = BTreeMap::new();
        while let Some((name, value)) = read_line(from)?.split_once(':') {
            headers.insert(name.to_ascii_lowercase(), value.trim().to_owned());
        }
        Ok(Self { line, headers })
    }

    pub fn word(&self, index: usize) -> &str {
        self.line.split(' ').nth(index).unwrap_or_default()
    }

    pub fn is_chunked(&self) -> bool {
        self.headers.contains_key("transfer-encoding")
    }

    pub fn read_body(&self, from: &mut impl BufRead) -> io::Result<Vec<u8>> {
        if !self.is_chunked() {
            return read_bytes(from, self.headers.get("content-length").map_or(0, |n| n.parse().unwrap()));
        }
        let mut body = Vec::new();
        while let Some(chunk) = read_chunk(from)? {
            body.extend(chunk);
        }
        Ok(body)
    }
}

/// The next piece of a chunked body, or `None` at its proper end.
pub fn read_chunk(from: &mut impl BufRead) -> io::Result<Option<Vec<u8>>> {
    let length = usize::from_str_radix(&read_line(from)?, 16).map_err(io::Error::other)?;
    let chunk = read_bytes(from, length)?;
    read_line(from)?;
    Ok((length > 0).then_some(chunk))
}

fn read_line(from: &mut impl BufRead) -> io::Result<String> {
    let mut line = String::new();
    match from.read_line(&mut line)? {
        0 => Err(io::ErrorKind::UnexpectedEof.into()),
        _ => Ok(line.trim_end().to_owned()),
    }
}

fn read_bytes(from: &mut impl BufRead, length: usize) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; length];
    from.read_exact(&mut bytes)?;
    Ok(bytes)
}
