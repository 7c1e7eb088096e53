//! Listing an upstream for a reviewer, with no supervision and no callers.

use std::sync::Arc;

use http::StatusCode;

use super::{Cause, Code, Context, Listing, session::UpstreamSession, skill_folder, spec::Spec};
use crate::{
    config::{Launch, UpstreamSettings},
    model::Revision,
};

pub struct Fetcher(Spec);

impl Fetcher {
    /// How many upstreams a command lists at a time.
    pub const AT_ONCE: usize = 16;

    pub fn new(name: &str, tenant: Option<&str>, settings: &UpstreamSettings, context: &Context) -> Self {
        let mut spec = Spec::new(name, tenant, Arc::new(settings.clone()), context.clone());
        spec.account = spec.accounts().map(|accounts| accounts.for_review());
        Self(spec)
    }

    /// Locks and installs what a launcher would run today, unless that is a package of this host's.
    pub async fn newest_code(&self, launch: &Launch) -> Result<Option<Arc<Code>>, Cause> {
        Code::newest(&self.0, launch).await
    }

    /// Starts a process or session, lists everything and ends it. A folder of skills has no revision.
    pub async fn list(&self, code: Option<Arc<Code>>) -> Result<(Option<Revision>, Arc<Listing>), Cause> {
        let mut spec = self.0.clone();
        if let Some(folder) = skill_folder(&spec.name, &spec.settings, &spec.context) {
            return Ok((None, folder.listing().await?));
        }
        spec.code = code;
        let spec = Arc::new(spec);
        let session = match UpstreamSession::open(&spec).await {
            // A stored token may have been revoked. By now its account knows.
            Err(cause) if spec.account.is_some() && cause.status == Some(StatusCode::UNAUTHORIZED) => {
                UpstreamSession::open(&spec).await?
            }
            opened => opened?,
        };
        session.close().await;
        // It may hold a lock that its next start needs.
        session.channel.process_ended().await;
        spec.startup.expect(session.listing().items.keys());
        Ok((Some(session.revision()), session.listing()))
    }
}
