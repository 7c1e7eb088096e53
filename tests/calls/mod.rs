//! Validation, the ledger, approvals and rates.
