//! The life of `pinwall serve`.

use std::{net::SocketAddr, sync::Arc};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::{
    net::{TcpListener, TcpSocket},
    signal::unix::{SignalKind, signal},
};

use super::{
    App, Error, Loaded,
    reconciler::{Reconciler, fingerprint},
};
use crate::{audit, auth, catalog::Catalog, config::Folder, proxy};

pub enum Listen<'a> {
    /// Told the address once it is open.
    Http(&'a dyn Fn(SocketAddr, &Catalog)),
    Stdio {
        caller: &'a str,
        toolset: Option<&'a str>,
    },
}

pub async fn serve(folder: &Folder, listen: Listen<'_>) -> Result<(), Error> {
    // First, since the default for each of them is to die.
    let hangups = signal(SignalKind::hangup())?;
    let (mut terminations, mut interrupts) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let mut told_to_stop = async || {
        tokio::select! {
            _ = terminations.recv() => {}
            _ = interrupts.recv() => {}
        }
    };
    allow_many_files();

    let seen = fingerprint(folder);
    let loaded = Loaded::read(folder)?;
    let settings = &loaded.catalog.config.settings;
    let caller = match listen {
        Listen::Stdio { caller, toolset } => {
            audit::spare_stdout(&settings.audit)?;
            Some((loaded.caller(caller)?, loaded.toolset(toolset)?))
        }
        Listen::Http(_) => None,
    };
    let app = App::start(folder, &loaded).await?;
    let gateway = Arc::clone(&app.gateway);
    let serving = async {
        let search = loaded.catalog.config.settings.search.as_ref();
        gateway.searcher.load_model(search, folder, loaded.deferred_views()).await?;
        let address = loaded.catalog.config.settings.listen;
        let reconcile =
            |loaded| tokio::spawn(Reconciler::new(Arc::clone(&gateway), loaded, seen).run(hangups));
        if let Some((identity, toolset)) = caller {
            reconcile(loaded);
            proxy::serve_stdio(gateway, identity, toolset).await;
        } else if let Listen::Http(announce) = listen {
            let settings = &loaded.catalog.config.settings;
            auth::check_key_files(settings)?;
            let tls = settings.tls.as_ref().map(proxy::Tls::load).transpose()?;
            let listener = bind(address).map_err(|error| Error::Listen(address, error))?;
            announce(listener.local_addr()?, &loaded.catalog);
            reconcile(loaded);
            proxy::serve_http(gateway, listener, tls).await?;
        }
        Ok::<_, Error>(())
    };
    let served = tokio::select! {
        served = serving => served,
        () = told_to_stop() => Ok(()),
    };
    served.and(app.stop(told_to_stop()).await)
}

fn bind(address: SocketAddr) -> std::io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(4096)
}

/// The usual soft limit of 1,024 is far below what a gateway's connections need.
fn allow_many_files() {
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let wanted = maximum.unwrap_or(u64::MAX).min(128 << 10);
    if current.is_some_and(|current| current < wanted) {
        let _ = setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), maximum });
    }
}
