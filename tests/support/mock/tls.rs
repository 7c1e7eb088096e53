//! TLS in front of a plain listener.

use std::{
    net::{SocketAddr, TcpListener},
    sync::{Arc, LazyLock},
};

use rcgen::{CertifiedKey, KeyPair};
use rustls::{ServerConfig, crypto::aws_lc_rs, pki_types::PrivatePkcs8KeyDer};
use tokio::{io::copy_bidirectional, net::TcpStream, runtime::Runtime};
use tokio_rustls::TlsAcceptor;

static IDENTITY: LazyLock<CertifiedKey<KeyPair>> =
    LazyLock::new(|| rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap());

/// The self-signed certificate that every HTTPS mock presents.
pub fn certificate_pem() -> String {
    IDENTITY.cert.pem()
}

pub struct Terminator {
    pub address: SocketAddr,
    _runtime: Runtime,
}

impl Terminator {
    pub fn before(plain: SocketAddr) -> Self {
        let key = PrivatePkcs8KeyDer::from(IDENTITY.signing_key.serialize_der());
        let config = ServerConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()))
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(vec![IDENTITY.cert.der().clone()], key.into())
            .unwrap();
        Self::with(config, plain)
    }

    pub fn with(config: ServerConfig, plain: SocketAddr) -> Self {
        let acceptor = TlsAcceptor::from(Arc::new(config));
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let address = listener.local_addr().unwrap();
        let runtime =
            tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_io().build().unwrap();
        runtime.spawn(async move {
            let listener = tokio::net::TcpListener::from_std(listener).unwrap();
            while let Ok((socket, _)) = listener.accept().await {
                let handshake = acceptor.accept(socket);
                tokio::spawn(async move {
                    copy_bidirectional(&mut handshake.await?, &mut TcpStream::connect(plain).await?).await
                });
            }
        });
        Self { address, _runtime: runtime }
    }
}
