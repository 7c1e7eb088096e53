//! Keys that every replica must agree on.

use super::{
    Result, Store,
    backend::{Row, params},
    error::Fault,
    transaction::Transaction,
};

impl Store {
    /// 32 random bytes, made by whichever process asks first.
    pub async fn secret(&self, name: &'static str) -> Result<[u8; 32]> {
        match self.worker.read(move |tx| find(tx, name)).await? {
            Some(secret) => Ok(secret),
            None => self.worker.write(move |tx| create(tx, name)).await,
        }
    }
}

fn find(tx: &mut Transaction<'_>, name: &str) -> Result<Option<[u8; 32]>, Fault> {
    tx.first("SELECT secret FROM secrets WHERE name = ?1", params![name], Row::take)
}

fn create(tx: &mut Transaction<'_>, name: &str) -> Result<[u8; 32], Fault> {
    let mut secret = [0; 32];
    aws_lc_rs::rand::fill(&mut secret)
        .map_err(|_| Fault::Unavailable("the system gave no random bytes".into()))?;
    tx.execute("INSERT INTO secrets VALUES (?1, ?2) ON CONFLICT DO NOTHING", params![name, &secret[..]])?;
    find(tx, name)?.ok_or_else(|| Fault::Corrupt(format!("the secret `{name}` has vanished")))
}
