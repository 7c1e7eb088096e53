//! The loopback address to which the browser comes back.

use std::{convert::Infallible, net::Ipv4Addr, pin::pin, time::Duration};

use http::{Request, Response};
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use tokio::{
    net::{TcpListener, TcpStream},
    sync::mpsc,
    time::{sleep, timeout},
};
use url::Url;

use crate::{credentials::Authorization, model::Failure};

const LOGIN_TIMEOUT: Duration = Duration::from_mins(10);

pub struct Callback {
    pub url: Url,
    /// Takes the addresses at which a browser has ended up.
    pub arrivals: mpsc::Sender<Url>,
    arrived: mpsc::Receiver<Url>,
    listener: TcpListener,
}

impl Callback {
    pub async fn open(port: Option<u16>) -> Result<Self, Failure> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port.unwrap_or(0))).await;
        let listener = listener
            .map_err(|error| Failure::new(format_args!("cannot listen: {error}; try another `--port`")))?;
        let url = Url::parse(&format!("http://{}/callback", listener.local_addr()?))?;
        let (arrivals, arrived) = mpsc::channel(16);
        Ok(Self { url, arrivals, arrived, listener })
    }

    /// The query that answers `started`. `None` if none comes in time.
    pub async fn answer(mut self, started: &Authorization) -> Result<Option<String>, Failure> {
        let mut deadline = pin!(sleep(LOGIN_TIMEOUT));
        loop {
            tokio::select! {
                Some(url) = self.arrived.recv() => {
                    if let Some(query) = url.query().filter(|query| started.is_answered_by(query)) {
                        return Ok(Some(query.to_owned()));
                    }
                }
                accepted = self.listener.accept() => self.serve(accepted?.0),
                () = &mut deadline => return Ok(None),
            }
        }
    }

    fn serve(&self, browser: TcpStream) {
        let (url, arrivals) = (self.url.clone(), self.arrivals.clone());
        let page = service_fn(move |request: Request<Incoming>| {
            let mut url = url.clone();
            url.set_query(request.uri().query());
            let _ = arrivals.try_send(url);
            let page = String::from("Go back to the terminal to see how it went.");
            async { Ok::<_, Infallible>(Response::new(page)) }
        });
        let serving = http1::Builder::new().serve_connection(TokioIo::new(browser), page);
        tokio::spawn(timeout(LOGIN_TIMEOUT, serving));
    }
}
