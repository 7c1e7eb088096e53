//! The life of `pinwall serve`.

use std::{net::SocketAddr, sync::Arc};

use futures_util::FutureExt;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::{
    net::{TcpListener, TcpSocket},
    signal::unix::{SignalKind, signal},
    time::timeout,
};

use super::{
    App, Error, Loaded,
    admin::Admin,
    metrics,
    reconciler::{Reconciler, fingerprint},
};
use crate::{
    audit, auth,
    call::Gateway,
    catalog::Catalog,
    config::Folder,
    proxy::{self, Tls, Traffic},
    telemetry::{self, Telemetry},
};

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
    let caller = match listen {
        Listen::Stdio { caller, toolset } => {
            audit::spare_stdout(&loaded.catalog.config.settings.audit)?;
            Some((loaded.caller(caller)?, loaded.toolset(toolset)?))
        }
        Listen::Http(_) => None,
    };
    let telemetry = start_telemetry(&loaded, caller.is_some())?;
    let app = App::start(folder, &loaded).await?;
    let (gateway, traffic) = (Arc::clone(&app.gateway), Arc::new(Traffic::new(&app.gateway.limits)));
    metrics::register(&telemetry, &gateway, &traffic);
    let mut listening = false;
    let serving = async {
        let reconcile =
            |loaded| tokio::spawn(Reconciler::new(Arc::clone(&gateway), loaded, seen).run(hangups));
        if let Some((identity, toolset)) = caller {
            load_model(&gateway, &loaded).await?;
            reconcile(loaded);
            proxy::serve_stdio(Arc::clone(&gateway), identity, toolset).await;
        } else if let Listen::Http(announce) = listen {
            announce(open_listeners(&gateway, &loaded, &traffic, &telemetry).await?, &loaded.catalog);
            reconcile(loaded);
            listening = true;
            std::future::pending::<()>().await;
        }
        Ok::<_, Error>(())
    };
    let served = tokio::select! {
        served = serving => served,
        () = told_to_stop() => Ok(()),
    };

    traffic.leave();
    let impatient = told_to_stop().shared();
    let grace = gateway.catalog().config.settings.admin.as_ref().map(|admin| admin.shutdown_grace);
    if let Some(grace) = grace.filter(|grace| listening && !grace.is_zero()) {
        tracing::info!("no longer ready; serving for another {grace:?}");
        let _ = timeout(grace, impatient.clone()).await;
    }
    let stopped = app.stop(impatient).await;
    telemetry.close().await;
    served.and(stopped)
}

/// On stdio the variables are often the client's own, so one that is refused stops only the export.
fn start_telemetry(loaded: &Loaded, on_stdio: bool) -> Result<Telemetry, Error> {
    telemetry::logs_are_json()?;
    match Telemetry::start(!on_stdio && loaded.catalog.config.settings.admin.is_some()) {
        Err(error) if on_stdio => {
            tracing::warn!("no telemetry is exported: {error}");
            Ok(Telemetry::default())
        }
        started => Ok(started?),
    }
}

/// The admin listener comes first, so that probes are answered while a model loads.
async fn open_listeners(
    gateway: &Arc<Gateway>,
    loaded: &Loaded,
    traffic: &Arc<Traffic>,
    telemetry: &Telemetry,
) -> Result<SocketAddr, Error> {
    let settings = &loaded.catalog.config.settings;
    auth::check_key_files(settings)?;
    let tls = settings.tls.as_ref().map(Tls::load).transpose()?.map(Arc::new);
    if let Some(tls) = &tls {
        tokio::spawn(Arc::clone(tls).follow(Arc::clone(gateway)));
    }
    let mut admin = None;
    if let Some(address) = settings.admin.as_ref().map(|admin| admin.listen) {
        let listener = bind(address)?;
        tracing::info!("the admin listener is on {}://{}", settings.scheme(), listener.local_addr()?);
        let serving = Arc::new(Admin::new(
            Arc::clone(gateway),
            Arc::clone(traffic),
            tls.clone(),
            telemetry.clone(),
            &loaded.context.folder,
        ));
        tokio::spawn(Arc::clone(admin.insert(serving)).listen(listener));
    }
    load_model(gateway, loaded).await?;
    let listener = bind(settings.listen)?;
    let address = listener.local_addr()?;
    gateway.tasks.spawn(proxy::serve_http(Arc::clone(gateway), Arc::clone(traffic), listener, address, tls));
    admin.inspect(|admin| admin.started());
    Ok(address)
}

async fn load_model(gateway: &Gateway, loaded: &Loaded) -> Result<(), Error> {
    let search = loaded.catalog.config.settings.search.as_ref();
    Ok(gateway.searcher.load_model(search, &loaded.context.folder, loaded.deferred_views()).await?)
}

fn bind(address: SocketAddr) -> Result<TcpListener, Error> {
    let listen = || {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        socket.listen(4096)
    };
    listen().map_err(|error| Error::Listen(address, error))
}

/// The usual soft limit of 1,024 is far below what a gateway's connections need.
fn allow_many_files() {
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let wanted = maximum.unwrap_or(u64::MAX).min(128 << 10);
    if current.is_some_and(|current| current < wanted) {
        let _ = setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), maximum });
    }
}
