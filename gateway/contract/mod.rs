//! What a definition promises.
