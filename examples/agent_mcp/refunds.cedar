// Edit this file while the example runs, and the next proposal is ruled by it.

@id("refunds")
@reason("Agents may refund for the people whom they serve.")
@valid_for("1h")
permit (principal is Agent, action, resource)
when { principal in Signer::"support" && context has on_behalf_of };

@id("large-refunds")
@reason("Two officers decide above 900 euros.")
@valid_for("1h") @escalate("refund-officer") @quorum("2") @decide_within("8h")
permit (principal is Agent, action, resource)
when { principal in Signer::"support" && context has on_behalf_of && context.action.euros > 900 };

@id("no-empty-refunds")
@reason("A refund is at least 1 euro.")
forbid (principal, action, resource)
when { context.action.euros < 1 };

@id("disputed-payments")
@reason("This payment is in dispute, so the card scheme decides.")
forbid (principal, action, resource == Subject::"payment-9");
