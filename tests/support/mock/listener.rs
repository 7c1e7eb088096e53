//! A TCP listener with a thread per connection.

use std::{
    collections::BTreeMap,
    net::{Shutdown, SocketAddr, TcpListener, TcpStream},
    os::fd::OwnedFd,
    sync::Arc,
    thread::{self, JoinHandle},
};

use parking_lot::Mutex;

/// Dropping it stops listening and cuts every connection.
pub struct Listener {
    socket: TcpStream,
    acceptor: Option<JoinHandle<()>>,
    open: Arc<Mutex<BTreeMap<usize, TcpStream>>>,
}

impl Listener {
    pub fn open(address: SocketAddr, serve: impl Fn(&TcpStream) + Clone + Send + 'static) -> Self {
        let listener = TcpListener::bind(address).unwrap();
        // Only a stream has `shutdown`, which is what interrupts a blocked `accept`.
        let socket = TcpStream::from(OwnedFd::from(listener.try_clone().unwrap()));
        let open = Arc::<Mutex<BTreeMap<usize, TcpStream>>>::default();
        let registry = Arc::clone(&open);
        let acceptor = thread::spawn(move || {
            for (number, connection) in listener.incoming().map_while(Result::ok).enumerate() {
                connection.set_nodelay(true).ok();
                registry.lock().insert(number, connection.try_clone().unwrap());
                let (serve, registry) = (serve.clone(), Arc::clone(&registry));
                thread::spawn(move || {
                    serve(&connection);
                    connection.shutdown(Shutdown::Both).ok();
                    registry.lock().remove(&number);
                });
            }
        });
        Self { socket, acceptor: Some(acceptor), open }
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.socket.shutdown(Shutdown::Both).ok();
        self.acceptor.take().map(JoinHandle::join);
        for connection in self.open.lock().values() {
            connection.shutdown(Shutdown::Both).ok();
        }
    }
}
