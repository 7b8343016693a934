pub(crate) async fn measure(_: &crate::Bench) -> anyhow::Result<Vec<crate::figure::Figure>> { Ok(vec![]) }
