//! Where the input is cut into chunks changes none of its lines, and no line passes the limit.

#![no_main]

use pinwall_fuzz::wire::{Line, Lines};

const LIMIT: usize = 600;

libfuzzer_sys::fuzz_target!(|input: (u8, &[u8])| {
    let (chunk, bytes) = input;
    let lines = split(bytes, usize::from(chunk) + 1);
    assert_eq!(lines, split(bytes, usize::MAX));
    for line in lines {
        match line {
            Line::Whole(line) => {
                assert!(line.len() <= LIMIT && !line.contains(&b'\n') && !line.contains(&b'\r'))
            }
            Line::TooLong { head, tail } => drop(Line::member_of_ends(&head, &tail, "id")),
        }
    }
});

fn split(bytes: &[u8], chunk: usize) -> Vec<Line> {
    let (mut lines, mut found) = (Lines::new(LIMIT), Vec::new());
    for piece in bytes.chunks(chunk) {
        lines.buffer().extend_from_slice(piece);
        found.extend(std::iter::from_fn(|| lines.next_line()));
        assert!(lines.buffer().len() <= LIMIT);
    }
    lines.end();
    found.extend(lines.next_line());
    found
}
