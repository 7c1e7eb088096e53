//! Why a contract cannot be published.

use super::Contract;

impl Contract<'_> {
    /// Every reason why this cannot be served as it stands, each with its fix.
    pub fn faults(self) -> Vec<String> {
        let unusable = self.terms.ignore.iter().filter(|pointer| !pointer.starts_with('/'));
        unusable.map(|_| "`--ignore` takes a JSON Pointer".to_owned()).collect()
    }
}
