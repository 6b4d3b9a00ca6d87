// Package cloudevents checks that Millrace exchanges events with cloudevents/sdk-go.
// It is a module of its own, so that users do not inherit the SDK.
package cloudevents
