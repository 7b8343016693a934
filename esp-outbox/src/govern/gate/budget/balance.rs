//! Asking what is left of a budget.

use esp_core::{Action, Envelope, Error, Proposes};

use super::accounts::Accounts;
use crate::govern::gate::Gate;
use crate::store::database::{Database, Session, lock_for_index_scans, now};

/// Where one budget stands, for one holder and currency.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Balance {
    /// The budget's name.
    pub budget: String,
    /// Empty for a count.
    pub currency: String,
    /// What counts against it now. After a restore, that can be more than the limit.
    pub used: i64,
    /// The limit.
    pub limit: i64,
    /// What the proposal would draw.
    pub asked: i64,
}

impl<A: Action, Db: Database> Gate<A, Db> {
    /// Says where each budget stands on which `proposal` would draw.
    ///
    /// # Errors
    ///
    /// If the database is unavailable.
    pub async fn balances<P: Proposes<Action = A>>(
        &self,
        proposal: &Envelope<P>,
    ) -> Result<Vec<Balance>, Error> {
        let (gate, action) = (&self.shared, proposal.data().content().action());
        let mut session = Session::open(gate.outbox.pool()).await?;
        let mut tx = session.begin().await?;
        lock_for_index_scans::<Db>(&mut tx, Vec::new()).await?;
        let now = gate.opener.clock.at(now::<Db>(&mut tx).await?);
        let claims = Vec::from_iter(
            gate.budgets
                .iter()
                .flat_map(|it| it.claim(action, proposal.metadata(), now)),
        );
        let mut accounts = Accounts::open::<Db>(&mut tx, &Vec::from_iter(&claims), false).await?;
        let mut balances = Vec::new();
        for claim in claims {
            while accounts.expire::<Db>(&mut tx, &claim).await? {}
            balances.push(Balance {
                used: accounts.used(&claim),
                limit: claim.limit,
                asked: claim.amount,
                budget: claim.budget,
                currency: claim.currency,
            });
        }
        tx.commit().await.map(|()| balances)
    }
}
