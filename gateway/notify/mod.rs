//! Webhook messages for operators.
