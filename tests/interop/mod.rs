//! Real servers and official clients.
