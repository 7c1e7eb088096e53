//! The ledger, approvals and usage.
