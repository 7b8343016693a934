//! From a record to a case: every check that needs no database.

use std::sync::Arc;
use std::time::Instant;

use esp_core::__private::Opened;
use esp_core::transport::Record;
use esp_core::{Action, Error, Metadata, Verdict};

use super::case::{Case, Matter, RuledProposal, because_of_verdict, key_closed_by};
use super::denial::Denied;
use super::execution::About;
use super::input::{GateInput, Proposal, Received, Ruling};
use super::{Denial, GateState};
use crate::consume::gate_step::AWAITS_UPGRADE;
use crate::consume::patience::{self, WAIT_FOR_MISSING};
use crate::store::database::Database;

type Input<'a, A> = (Received<A>, &'a GateInput<A>);

impl<A: Action, Db: Database> GateState<A, Db> {
    /// `opened` is the record as a consumer has verified it. The gate takes its word if its own
    /// keyring and clearance say the same now, and otherwise opens the record itself.
    pub(super) async fn prepare_case(
        &self,
        record: &Record,
        opened: Option<&Opened>,
        since: Instant,
    ) -> Result<Case<A>, Error> {
        let input = match opened.and_then(|opened| self.receive(opened)) {
            Some(input) if self.opener.agrees_on(input.0.metadata(), record).await => Ok(input),
            _ => self.open(record, since).await?,
        };
        let (mut about, mut event, mut closed_key) = (About::default(), None, None);
        about.subject = input
            .as_ref()
            .ok()
            .map(|it| (it.0.metadata().subject().into(), record.topic().into()));
        let matter = match input {
            Err(denied) => Matter::Denied(denied),
            Ok((Received::Proposal(proposal), _)) => {
                about.proposal = Some(proposal.metadata().identity().clone());
                Matter::Denied(Denial::NotARuling.because("a proposal is never a command"))
            }
            Ok((Received::Retraction(retraction, proposal), _)) => {
                let (actor, name) = (
                    retraction.metadata().actor(),
                    retraction.metadata().identity(),
                );
                let denied = Denial::Retracted
                    .because(format_args!("{actor} retracted the proposal in {name}"));
                (about.proposal, event) = (Some(proposal), Some(retraction));
                Matter::Closes(denied)
            }
            Ok((Received::Ruling(ruling), input)) => {
                about.ruling = Some(ruling.metadata().identity().clone());
                match check_trust(ruling.metadata(), &input.trusted) {
                    // The list of rulers may be what is wrong, and no end would tell the proposer.
                    Err(denied) => Matter::Denied(Denied {
                        may_mend: self.ends.is_some(),
                        ..denied
                    }),
                    Ok(()) => match self.join_proposal(record, &ruling, since).await? {
                        Ok(ruled) => return Ok(ruled.into_case()),
                        // A trusted ruler's no stands, whatever is wrong with its copy of the proposal.
                        Err(_) if ruling.content().verdict() == Verdict::NotAdmissible => {
                            about.proposal = Some(ruling.content().proposal().clone());
                            event = Some(Arc::clone(&ruling) as _);
                            closed_key = self.carried_proposal(&ruling).await?.and_then(|it| {
                                key_closed_by(&ruling, &it.content().action().key())
                            });
                            Matter::Closes(because_of_verdict(Denial::NotAdmissible, &ruling))
                        }
                        Err(denied)
                            if self.ends.is_some()
                                && ruling.content().verdict().admits()
                                && !denied.may_mend =>
                        {
                            about.proposal = Some(ruling.content().proposal().clone());
                            event = Some(Arc::clone(&ruling) as _);
                            Matter::Spoilt(denied)
                        }
                        Err(denied) => Matter::Denied(denied),
                    },
                }
            }
        };
        Ok(Case {
            about,
            matter,
            event,
            closed_key,
        })
    }

    /// For a ruling that was admitted once: if it no longer verifies, its proposal ends by that.
    pub(super) async fn prepare_again(&self, ruling: &Record) -> Result<Case<A>, Error> {
        let mut case = self.prepare_case(ruling, None, Instant::now()).await?;
        if let Matter::Denied(denied) = &case.matter
            && !denied.may_mend
            && let Some(Received::Ruling(ruling)) = self.peek(ruling).await?
        {
            case.about.ruling = Some(ruling.metadata().identity().clone());
            case.about.proposal = Some(ruling.content().proposal().clone());
            (case.matter, case.event) = (Matter::Spoilt(denied.clone()), Some(ruling as _));
        }
        Ok(case)
    }

    /// Verifies the proposal that a ruling carries.
    async fn join_proposal(
        &self,
        record: &Record,
        ruling: &Ruling<A>,
        since: Instant,
    ) -> Result<Result<RuledProposal<A>, Denied>, Error> {
        let carried = ruling.content().proposal_record();
        Ok(match self.open(&carried, since).await? {
            Ok((Received::Proposal(proposal), _)) => {
                match self.unread_field(&carried, ruling).await? {
                    Some(denied) => Err(denied),
                    None => RuledProposal::new(
                        record,
                        Arc::clone(ruling),
                        proposal,
                        &self.action_schema,
                    ),
                }
            }
            Ok(_) => Err(Denial::NotGenuine.because("what it carries is no proposal")),
            Err(denied) => Err(denied.of_its_proposal()),
        })
    }

    /// Denies an admitted action of which this build would execute only a part.
    async fn unread_field(
        &self,
        proposal: &Record,
        ruling: &Ruling<A>,
    ) -> Result<Option<Denied>, Error> {
        if !ruling.content().verdict().admits() {
            return Ok(None);
        }
        Ok(match self.opener.unread_field(proposal).await {
            Ok(field) => field.map(|field| Denied {
                may_mend: true,
                ..Denial::WrongAction.because(format_args!(
                    "{AWAITS_UPGRADE}: this gate cannot read the field `{field}`"
                ))
            }),
            Err(unopened) => unopened.into_refusal()?.as_ref().map(Denied::not_genuine),
        })
    }

    /// Decodes a record with no look at its signature, or gives `None` if it cannot.
    pub(super) async fn peek(&self, record: &Record) -> Result<Option<Received<A>>, Error> {
        match self.opener.danger_open_unverified(record).await {
            Ok(opened) => Ok(self.receive(&opened).map(|(received, _)| received)),
            Err(unopened) => unopened.into_refusal().map(|_| None),
        }
    }

    /// The proposal in a ruling that has been verified, now or before the ledger stored it.
    pub(super) async fn stored_proposal(
        &self,
        ruling: &Record,
    ) -> Result<Option<Proposal<A>>, Error> {
        match self.peek(ruling).await? {
            Some(Received::Ruling(ruling)) => self.carried_proposal(&ruling).await,
            _ => Ok(None),
        }
    }

    /// The same for one that is decoded already.
    pub(super) async fn carried_proposal(
        &self,
        ruling: &Ruling<A>,
    ) -> Result<Option<Proposal<A>>, Error> {
        Ok(
            match self.peek(&ruling.content().proposal_record()).await? {
                Some(Received::Proposal(proposal)) => Some(proposal),
                _ => None,
            },
        )
    }

    /// Verifies and decodes a record, or says why it counts for nothing.
    async fn open(
        &self,
        record: &Record,
        since: Instant,
    ) -> Result<Result<Input<'_, A>, Denied>, Error> {
        let unknown = || Denial::NotARuling.because("this gate does not know its type");
        let open = || self.opener.open_unplaced(record);
        Ok(match patience::open(open, since, WAIT_FOR_MISSING).await {
            Ok(opened) => self.receive(&opened).ok_or_else(unknown),
            Err(unopened) => {
                Err((unopened.into_refusal()?.as_ref()).map_or_else(unknown, Denied::not_genuine))
            }
        })
    }

    fn receive(&self, opened: &Opened) -> Option<Input<'_, A>> {
        let mut inputs = self.inputs.iter();
        inputs.find_map(|input| Some(((input.receive)(Arc::clone(&opened.input))?, input)))
    }
}

fn check_trust(ruling: &Metadata, trusted: &[String]) -> Result<(), Denied> {
    match ruling.signed_by().map(|key| key.principal()) {
        Some(signer) if trusted.iter().any(|principal| principal == signer) => Ok(()),
        signer => {
            let (signer, action) = (signer.unwrap_or("nobody"), ruling.event_type());
            Err(Denial::Untrusted.because(format!(
                "{signer} signed it, and only {trusted:?} may sign {action}"
            )))
        }
    }
}
