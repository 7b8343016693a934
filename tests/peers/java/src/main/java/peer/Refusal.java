package peer;

/** The record must not be handled. The reasons are those of esp's dead letters. */
final class Refusal extends Exception {
    private static final long serialVersionUID = 1;

    final String reason;

    Refusal(String reason, String detail) {
        super(reason + ": " + detail);
        this.reason = reason;
    }
}
