// Package privacy holds the tests of one promise: no private value leaves the instance by any way.
package privacy
