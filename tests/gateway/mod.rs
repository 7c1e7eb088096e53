//! Serving, views, drift and supervision.
