//! Installations, mock upstreams and clients for the tests.
