pub(crate) use crate::shop::OrderPlaced as SpendingSummed;
pub(crate) use crate::shop::{OrderPlaced as BranchVisited, OrderLifecycle as Visits};
