//! Config files, `init`, `keys` and the example.
