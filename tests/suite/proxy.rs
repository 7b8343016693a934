//! A TCP proxy on loopback whose connections can go silent or lead elsewhere, as in a failover.

use std::sync::Arc;
use std::sync::atomic::{AtomicU16, Ordering::SeqCst};

use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Notify;

#[derive(Clone)]
pub struct Proxy {
    port: u16,
    target: Arc<AtomicU16>,
    silence: Arc<Notify>,
}

impl Proxy {
    pub async fn to(host: &str, port: u16) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let proxy = Self {
            port: listener.local_addr().unwrap().port(),
            target: Arc::new(port.into()),
            silence: Arc::default(),
        };
        let (
            host,
            Self {
                target, silence, ..
            },
        ) = (host.to_owned(), proxy.clone());
        tokio::spawn(async move {
            while let Ok((mut client, _)) = listener.accept().await {
                let Ok(mut server) = TcpStream::connect((&*host, target.load(SeqCst))).await else {
                    continue;
                };
                let _ = (client.set_nodelay(true), server.set_nodelay(true));
                let silenced = silence.clone().notified_owned();
                tokio::spawn(async move {
                    tokio::select! {
                        biased;
                        // Both sockets stay open, and neither end hears anything again.
                        () = silenced => std::future::pending().await,
                        _ = tokio::io::copy_bidirectional(&mut client, &mut server) => {}
                    }
                });
            }
        });
        proxy
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    /// Open connections stay where they are.
    pub fn lead_to(&self, port: u16) {
        self.target.store(port, SeqCst);
    }

    /// New connections still work.
    pub fn silence_open_connections(&self) {
        self.silence.notify_waiters();
    }
}
