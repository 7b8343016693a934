//! The bounded passage from the reading thread to the excerpt's stream.

use std::sync::{Arc, Weak, mpsc as blocking};

use esp_core::transport::{Position, Record};
use esp_core::{Error, ErrorKind};
use futures_util::stream::BoxStream;
use futures_util::{StreamExt, stream};
use tokio::sync::mpsc;

use super::thread_died;
use crate::consumer::Load;

type Item = Result<(Position, Record), Error>;

/// The thread's end.
pub(super) struct Outlet {
    /// `None` is the end, said outright so that the thread's death cannot pass for it.
    items: mpsc::UnboundedSender<Option<Item>>,
    taken: blocking::Receiver<Load>,
    ahead: Load,
    bound: Load,
    interest: Interest,
}

/// Tells whether the stream still exists.
#[derive(Clone)]
pub(super) struct Interest(Weak<()>);

impl Interest {
    pub(super) fn check(&self) -> Result<(), Error> {
        self.0.upgrade().map(drop).ok_or_else(abandoned)
    }
}

pub(super) fn open(bound: Load) -> (Outlet, BoxStream<'static, Item>) {
    let (items, waiting) = mpsc::unbounded_channel();
    let (take, taken) = blocking::channel();
    let alive = Arc::new(());
    let outlet = Outlet {
        items,
        taken,
        ahead: Load::default(),
        bound,
        interest: Interest(Arc::downgrade(&alive)),
    };
    let records = stream::unfold(Some((waiting, take, alive)), |open| async {
        let (mut waiting, take, alive) = open?;
        let item = (waiting.recv().await).unwrap_or_else(|| Some(Err(thread_died())))?;
        let Ok((_, record)) = &item else {
            return Some((item, None));
        };
        let _ = take.send(load_of(record));
        Some((item, Some((waiting, take, alive))))
    });
    (outlet, records.fuse().boxed())
}

impl Outlet {
    pub(super) fn interest(&self) -> Interest {
        self.interest.clone()
    }

    /// Blocks until there is room. One record always fits, however large.
    pub(super) fn send(&mut self, position: Position, record: Record) -> Result<(), Error> {
        self.taken.try_iter().for_each(|load| self.ahead -= load);
        let load = load_of(&record);
        while self.ahead.records > 0 && !self.has_room_for(load) {
            self.ahead -= self.taken.recv().map_err(|_| abandoned())?;
        }
        self.ahead += load;
        let sent = self.items.send(Some(Ok((position, record))));
        sent.map_err(|_| abandoned())
    }

    pub(super) fn close(self, result: Result<(), Error>) {
        let _ = self.items.send(result.err().map(Err));
    }

    fn has_room_for(&self, load: Load) -> bool {
        self.ahead.records + load.records <= self.bound.records
            && self.ahead.bytes + load.bytes <= self.bound.bytes
    }
}

fn load_of(record: &Record) -> Load {
    let bytes = record.size();
    Load { records: 1, bytes }
}

/// Unwinds the thread's work. Nobody is left to see it.
fn abandoned() -> Error {
    Error::new(ErrorKind::Unavailable, "the excerpt was dropped")
}

#[cfg(test)]
mod tests {
    use esp_core::transport::Headers;

    use super::*;

    fn record() -> Record {
        Record::new("t", None, Headers::new(), Some("0123456789".into()))
    }

    #[test]
    fn either_bound_leaves_no_room_and_one_record_always_fits() {
        let (size, any) = (record().size(), usize::MAX);
        for (records, bytes, fitting) in [(3, any, 3), (any, size * 2, 2), (0, 0, 1)] {
            let (mut outlet, _stream) = open(Load { records, bytes });
            // With no news of taken records to wait for, a send that would block fails instead.
            outlet.taken = blocking::channel().1;
            let sent = (0..9).take_while(|&at| outlet.send(Position::new(0, at), record()).is_ok());
            assert_eq!(sent.count(), fitting);
        }
    }

    #[tokio::test]
    async fn a_thread_that_dies_does_not_pass_for_the_end() {
        let (_, mut stream) = open(Load::default());
        assert!(stream.next().await.unwrap().is_err());
        assert!(stream.next().await.is_none());
    }
}
