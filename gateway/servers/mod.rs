//! MCP servers that ship in the binary. The gateway knows them only as processes.

pub mod notes;
