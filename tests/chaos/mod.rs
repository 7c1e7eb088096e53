//! Payments under crashes and store faults.
