//! x
pub(super) struct Debezium;
impl Debezium { pub(super) fn from_env() -> anyhow::Result<Self> { Ok(Self) }
pub(super) async fn drain(&self, _: &super::Drain<'_>) -> anyhow::Result<crate::rounds::Sample> { anyhow::bail!("x") } }
