//! Reading topics to their ends again and again, on clients that stay connected in between.

use std::collections::BTreeSet;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

use esp_core::__private::{NextOffsets, Tail};
use esp_core::transport::{Position, Record};
use esp_core::{Error, ErrorKind};
use futures_util::stream::BoxStream;
use rdkafka::consumer::Consumer;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::{Message, Offset, TopicPartitionList};

use super::outlet::{self, Interest, Outlet};
use super::survey::Survey;
use super::{Client, fetcher, not_authorised, unaffiliated, unavailable};
use crate::client::{self, Blueprint};
use crate::consumer::Load;
use crate::{fetch, message};

const TICK: Duration = Duration::from_millis(20);
/// Clients that nobody polls cannot renew a token, so they are closed after this long.
const IDLE: Duration = Duration::from_secs(300);

type Records = BoxStream<'static, Result<(Position, Record), Error>>;

pub(crate) fn tail(
    blueprint: Blueprint,
    ahead: Load,
    timeout: Duration,
    topics: &[String],
    from: &NextOffsets,
) -> Result<Box<dyn Tail>, Error> {
    let ((lifeline, alive), (passes, wanted)) = (outlet::open(ahead), mpsc::channel());
    let follower = Follower {
        blueprint: unaffiliated(blueprint),
        timeout,
        interest: lifeline.interest(),
        topics: topics.into(),
        next: from.clone(),
        assigned: BTreeSet::new(),
    };
    client::spawn_thread("esp-tail", move || follower.serve(&wanted))?;
    Ok(Box::new(Handle {
        passes,
        ahead,
        _alive: alive,
    }))
}

struct Handle {
    passes: Sender<Outlet>,
    ahead: Load,
    /// Dropping it stops a survey that is under way.
    _alive: Records,
}

impl Tail for Handle {
    fn read_on(&mut self) -> Records {
        let (outlet, records) = outlet::open(self.ahead);
        // If the thread is gone, the outlet is dropped, and its stream says so.
        drop(self.passes.send(outlet));
        records
    }
}

struct Follower {
    blueprint: Blueprint,
    timeout: Duration,
    interest: Interest,
    topics: Vec<String>,
    next: NextOffsets,
    assigned: BTreeSet<(String, i32)>,
}

impl Follower {
    fn serve(mut self, wanted: &Receiver<Outlet>) {
        let mut clients = None;
        loop {
            let mut outlet = match wanted.recv_timeout(IDLE) {
                Ok(outlet) => outlet,
                Err(RecvTimeoutError::Timeout) => {
                    clients = None;
                    continue;
                }
                Err(RecvTimeoutError::Disconnected) => return,
            };
            let (survey, client) = match clients.take().map_or_else(|| self.connect(), Ok) {
                Ok(connected) => clients.insert(connected),
                Err(error) => return outlet.close(Err(error)),
            };
            let ends = self.find_ends(survey, client);
            match ends.and_then(|ends| self.read_to(ends, client, &mut outlet)) {
                Ok(()) => outlet.close(Ok(())),
                failed => return outlet.close(failed),
            }
        }
    }

    fn connect(&mut self) -> Result<(Survey, Client), Error> {
        self.assigned.clear();
        let survey = Survey::start(&self.blueprint, self.timeout, self.interest.clone())?;
        Ok((survey, fetcher(&self.blueprint, true)?))
    }

    /// Also starts to fetch the partitions that are new.
    fn find_ends(&mut self, survey: &Survey, client: &Client) -> Result<NextOffsets, Error> {
        let (mut ends, mut has_moved) = (NextOffsets::new(), false);
        for topic in &self.topics {
            let partitions = match survey.partitions(topic) {
                // One that was read before may only be unknown to a broker that has just started.
                Err(error)
                    if error.kind() == ErrorKind::NotFound
                        && !self.next.keys().any(|it| it.0 == *topic) =>
                {
                    continue;
                }
                partitions => partitions?,
            };
            let key = |partition| (topic.clone(), partition);
            ends.extend(
                (survey.ends(topic, &partitions)?.into_iter()).map(|(id, end)| (key(id), end)),
            );
            let is_in_log = |next: &NextOffsets, id| next.get(&key(id)) <= ends.get(&key(id));
            let mut lost = partitions;
            lost.retain(|&id| !self.assigned.contains(&key(id)) || !is_in_log(&self.next, id));
            for (id, start) in survey.starts(topic, &lost)? {
                let known = self
                    .next
                    .get(&key(id))
                    .filter(|_| is_in_log(&self.next, id));
                self.next
                    .insert(key(id), known.map_or(start, |next| start.max(*next)));
                self.assigned.insert(key(id));
                has_moved = true;
            }
        }
        if has_moved {
            self.assigned.retain(|key| ends.contains_key(key));
            self.assign(client).map_err(cannot_follow)?;
        }
        Ok(ends)
    }

    fn assign(&self, client: &Client) -> Result<(), KafkaError> {
        let mut starts = TopicPartitionList::new();
        for ((topic, partition), next) in self.next.iter().filter(|it| self.assigned.contains(it.0))
        {
            starts.add_partition_offset(topic, *partition, Offset::Offset(*next))?;
        }
        client.assign(&starts)
    }

    fn read_to(
        &mut self,
        mut ends: NextOffsets,
        client: &Client,
        outlet: &mut Outlet,
    ) -> Result<(), Error> {
        ends.retain(|key, end| self.next.get(key) < Some(end));
        let mut progress = Instant::now();
        while let Some((topic, _)) = ends.keys().next() {
            outlet.interest().check()?;
            match client.poll(TICK) {
                Some(Ok(message)) => {
                    let (position, record) = message::read(message.topic().into(), &message);
                    outlet.send(position, record)?;
                    self.reach(
                        (message.topic().into(), message.partition()),
                        message.offset() + 1,
                        &mut ends,
                    );
                    progress = Instant::now();
                }
                _ if progress.elapsed() >= self.timeout => {
                    let message = format!("Kafka sent nothing of `{topic}` for {:?}", self.timeout);
                    return Err(unavailable(client, message));
                }
                Some(Err(error)) => match error.rdkafka_error_code() {
                    Some(Code::TopicAuthorizationFailed) => return Err(not_authorised(topic)),
                    Some(Code::AutoOffsetReset) => return Err(cannot_follow(error)),
                    _ => fetch::judge(client.client(), &error)?,
                },
                // Transaction markers are never delivered, but they do move the client's position.
                None => {
                    for entry in client.position().map_err(cannot_follow)?.elements() {
                        if let Offset::Offset(next) = entry.offset() {
                            self.reach((entry.topic().into(), entry.partition()), next, &mut ends);
                        }
                    }
                }
            }
        }
        Ok(())
    }

    fn reach(&mut self, key: (String, i32), next: i64, ends: &mut NextOffsets) {
        if ends.get(&key).is_some_and(|end| *end <= next) {
            ends.remove(&key);
        }
        self.next.insert(key, next);
    }
}

fn cannot_follow(cause: KafkaError) -> Error {
    Error::new(ErrorKind::Unavailable, "cannot follow the log").caused_by(cause)
}
