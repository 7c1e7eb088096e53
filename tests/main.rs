//! End-to-end tests: the real binary, real sockets and real processes.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, reason = "a test fails by panicking")]

mod audit;
mod calls;
mod chaos;
mod classify;
mod context;
mod gateway;
mod identity;
mod interop;
mod layering;
mod protocol;
mod registry;
mod setup;
mod support;
