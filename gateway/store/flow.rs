//! What the data-flow rule keeps for the people who decide. The rule itself needs none of it.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::{
    ApprovalId, Result, Store, StoreError,
    backend::{Row, params},
};
use crate::flow::Hold;

/// Kept with the approval of a call that the rule holds.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct HeldFlow {
    #[serde(flatten)]
    pub hold: Hold,
    /// Whoever asked may agree. Such an approval is never spent on a call that needs someone else's.
    pub may_agree: bool,
}

impl HeldFlow {
    pub(super) fn to_json(&self) -> Bytes {
        serde_json::to_vec(self).unwrap_or_default().into()
    }
}

impl Store {
    /// `None` unless the rule holds the approval's call.
    pub async fn held_flow(&self, id: ApprovalId) -> Result<Option<HeldFlow>> {
        let sql = "SELECT flow FROM approvals WHERE id = ?1 AND flow IS NOT NULL";
        let Some(stored) = self.worker.read(move |tx| tx.first(sql, params![id], Row::take)).await? else {
            return Ok(None);
        };
        let json = self.worker.encryption.decrypt_arguments(stored)?;
        let damaged = |_| StoreError::Misconfigured(format!("approval {id} is damaged"));
        serde_json::from_slice(&json).map(Some).map_err(damaged)
    }
}
