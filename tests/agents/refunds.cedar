@id("refunds")
@reason("Agents may refund.")
permit (principal in Signer::"support", action, resource);

@id("large")
@reason("Two officers decide above 500 euros.")
@escalate("officer") @quorum("2")
permit (principal in Signer::"support", action, resource)
when { context.action.amount.greaterThan(decimal("500.0")) };

@id("goodwill")
@reason("Goodwill is given only for a signed-in person.")
forbid (principal, action, resource)
when { context.action.ground == Ground::"Goodwill" }
unless { context has on_behalf_of };
