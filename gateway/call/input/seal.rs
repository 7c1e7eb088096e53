//! State that a caller carries for the gateway, and can neither read nor alter nor lend.

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use tokio::sync::OnceCell;

use crate::{
    auth::Identity,
    call::refusal::Refusal,
    json::{DEFAULT_DEPTH, Members, Text},
    model::Digest,
    store::{Cipher, Store},
};

const FORMAT: &str = "v1.";

/// Its key is kept in the store, so that any replica opens what another sealed.
pub(in crate::call) struct Sealer {
    store: Store,
    cipher: OnceCell<Cipher>,
}

impl Sealer {
    pub fn new(store: Store) -> Self {
        Self { store, cipher: OnceCell::new() }
    }

    /// Like a key, it follows a person across client ids. `context` adds to its owner what it is for.
    pub async fn seal(
        &self,
        holder: &Identity,
        context: impl Fn(Digest) -> Digest,
        contents: &Members,
    ) -> Result<Text, Refusal> {
        let context = context(holder.repeat_owner.current);
        let mut sealed = contents.to_text().bytes().to_vec();
        let nonce = self.cipher().await?.seal_in_place(context, &mut sealed).map_err(Refusal::unavailable)?;
        sealed.extend(nonce);
        Ok(Text::string(&format!("{FORMAT}{}", URL_SAFE_NO_PAD.encode(sealed))))
    }

    /// `None` unless this installation sealed it for the same context.
    pub async fn open(
        &self,
        holder: &Identity,
        context: impl Fn(Digest) -> Digest,
        sealed: &str,
    ) -> Result<Option<Members>, Refusal> {
        let cipher = self.cipher().await?;
        let open = |context: Digest| {
            let bytes = URL_SAFE_NO_PAD.decode(sealed.strip_prefix(FORMAT)?).ok()?;
            let (body, nonce) = bytes.split_last_chunk()?;
            Text::parse(cipher.open_with_nonce(context, nonce, body)?, DEFAULT_DEPTH).ok()
        };
        // Stored results hold states that were sealed to the principal.
        let owners = [holder.repeat_owner.current, holder.principal.id()];
        Ok(owners.into_iter().map(context).find_map(open).as_ref().map(Members::of))
    }

    async fn cipher(&self) -> Result<&Cipher, Refusal> {
        let load = async || Cipher::with_key(&self.store.secret("seal").await?).map_err(Refusal::unavailable);
        self.cipher.get_or_try_init(load).await
    }
}
