//! The bundled MCP servers.
