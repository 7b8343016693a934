//! A TCP proxy on loopback whose connections can go silent, as they do in a failover.

use std::sync::Arc;

use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Notify;

#[derive(Clone)]
pub struct Proxy {
    port: u16,
    silence: Arc<Notify>,
}

impl Proxy {
    pub async fn to(host: &str, port: u16) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let proxy = Self {
            port: listener.local_addr().unwrap().port(),
            silence: Arc::default(),
        };
        let (target, silence) = ((host.to_owned(), port), proxy.silence.clone());
        tokio::spawn(async move {
            while let Ok((mut client, _)) = listener.accept().await {
                let mut server = TcpStream::connect(&target).await.unwrap();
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

    /// New connections still work.
    pub fn silence_open_connections(&self) {
        self.silence.notify_waiters();
    }
}
