// All in milliseconds, and short, so that one fault plays out in a few seconds.
export const LEASE = 2000;
export const SOCKET_TIMEOUT = 1500;
export const SEND_TIMEOUT = 2000;
export const SHUTDOWN_TIMEOUT = 1000;
export const HANDLER_TIMEOUT = 1000;
/** How long the suite waits for something that should take a moment, on a busy machine. */
export const WAIT_TIMEOUT_MS = 20_000;
