//! Prompts, resources, side messages and misbehaving servers.
