//! Resident apps and wrapped MCP servers.
