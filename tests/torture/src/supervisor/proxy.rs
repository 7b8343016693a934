//! A TCP proxy on loopback whose connections can be cut, and whose target can change.

use std::net::Ipv4Addr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU16, Ordering};
use std::time::Duration;

use anyhow::Result;
use tokio::io::{BufReader, copy_buf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Cut {
    /// Connections are closed, and so are new ones.
    Closed,
    /// Requests arrive and replies do not, so a client cannot know what was done. At the end,
    /// the connections are closed.
    RepliesLost,
}

pub(super) struct Proxy {
    pub(super) port: u16,
    target: Arc<AtomicU16>,
    cut: watch::Sender<Option<Cut>>,
}

impl Proxy {
    /// Port 0 takes any that is free.
    pub(super) async fn start(port: u16, target: u16) -> Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await?;
        let port = listener.local_addr()?.port();
        let (cut, cuts) = watch::channel(None);
        let target = Arc::new(AtomicU16::new(target));
        let current = Arc::clone(&target);
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                let target = current.load(Ordering::Relaxed);
                tokio::spawn(forward(client, target, cuts.clone()));
            }
        });
        Ok(Self { port, target, cut })
    }

    /// Holds for new connections.
    pub(super) fn lead_to(&self, target: u16) {
        self.target.store(target, Ordering::Relaxed);
    }

    pub(super) async fn cut(&self, cut: Cut, length: Duration) {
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
