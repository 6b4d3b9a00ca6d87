// Package middleware holds Millrace's handler middlewares. Each is a plain
// [message.HandlerMiddleware] and works on a stock Watermill router, alone or with the others.
//
// Their order, outermost first, is [Poison], [Retry], [Dedup], [Timeout], [Confirm], [Recover].
// Package router builds that chain for every handler.
//
// A handler says what should become of a failed message by wrapping its error in [Permanent],
// [RetryAfter], [Later], [NotNow] or [Outage].
package middleware
