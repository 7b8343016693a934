//! A TCP proxy on loopback whose connections can be cut or go silent, and whose target can change.

use std::net::Ipv4Addr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU16, Ordering};
use std::time::Duration;

use anyhow::Result;
use tokio::io::{BufReader, copy_buf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Notify, watch};

/// A way for connections to fail for a while.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Cut {
    /// Connections are closed, and so are new ones.
    Closed,
    /// Requests arrive and replies do not, so a client cannot know what was done. At the end,
    /// the connections are closed.
    RepliesLost,
}

/// It runs until its runtime ends.
#[derive(Clone)]
pub struct Proxy {
    /// Where it listens.
    pub port: u16,
    target: Arc<AtomicU16>,
    cut: watch::Sender<Option<Cut>>,
    silence: Arc<Notify>,
}

impl Proxy {
    /// Port 0 takes any that is free.
    pub async fn start(port: u16, target: u16) -> Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await?;
        let port = listener.local_addr()?.port();
        let (cut, cuts) = watch::channel(None);
        let target = Arc::new(AtomicU16::new(target));
        let proxy = Self {
            port,
            target,
            cut,
            silence: Arc::default(),
        };
        let own = proxy.clone();
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                let forwarding = forward(client, own.target.load(Ordering::Relaxed), cuts.clone());
                let silenced = Arc::clone(&own.silence).notified_owned();
                tokio::spawn(async move {
                    tokio::pin!(forwarding);
                    tokio::select! {
                        biased;
                        () = silenced => std::future::pending().await,
                        _ = &mut forwarding => {}
                    }
                });
            }
        });
        Ok(proxy)
    }

    /// Holds for new connections.
    pub fn lead_to(&self, target: u16) {
        self.target.store(target, Ordering::Relaxed);
    }

    /// Their sockets stay open, and neither end hears anything again. New connections still work.
    pub fn silence_open_connections(&self) {
        self.silence.notify_waiters();
    }

    /// Returns when the cut has ended.
    pub async fn cut(&self, cut: Cut, length: Duration) {
        self.cut.send_replace(Some(cut));
        tokio::time::sleep(length).await;
        self.cut.send_replace(None);
    }
}

async fn forward(
    mut client: TcpStream,
    target: u16,
    mut cuts: watch::Receiver<Option<Cut>>,
) -> Result<()> {
    const BUFFER: usize = 64 * 1024;
    let mut server = TcpStream::connect((Ipv4Addr::LOCALHOST, target)).await?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let ((requests, mut to_client), (replies, mut to_server)) = (client.split(), server.split());
    let mut requests = BufReader::with_capacity(BUFFER, requests);
    let mut replies = BufReader::with_capacity(BUFFER, replies);
    let replying = async {
        tokio::select! {
            biased;
            _ = cuts.wait_for(Option::is_some) => {}
            _ = copy_buf(&mut replies, &mut to_client) => return,
        }
        drop(cuts.wait_for(|cut| *cut != Some(Cut::RepliesLost)).await);
    };
    tokio::select! {
        biased;
        () = replying => {}
        _ = copy_buf(&mut requests, &mut to_server) => {}
    }
    Ok(())
}
