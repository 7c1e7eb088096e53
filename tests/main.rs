//! End-to-end tests: the real binary, real sockets and real processes.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, reason = "a test fails by panicking")]

mod audit;
mod broker;
mod calls;
mod chaos;
mod classify;
#[cfg(feature = "code")]
mod code;
mod console;
mod context;
mod credentials;
mod evidence;
mod flow;
mod gateway;
mod hiding;
mod identity;
mod interop;
mod layering;
mod manual;
mod operations;
mod protocol;
mod registry;
mod report;
mod rollout;
#[cfg(target_os = "linux")]
mod sandbox;
mod setup;
mod simulate;
mod skills;
mod support;
mod threats;
