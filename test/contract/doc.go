// Package contract holds only tests: read-only checks of what the connector assumes about an instance.
// They use the transport for its logins, and none of the code that rests on the assumptions. See docs/testing.md.
package contract
