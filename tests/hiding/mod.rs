//! Nothing outside a caller's view shows through, in any installation and by any route.

mod probe;
mod transcripts;
mod world;
