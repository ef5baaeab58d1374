package config

import "strings"

// KeyLead returns what precedes the key field's value in every key: the prefix and its separator, or nothing.
func (s Stream) KeyLead(instance string) string {
	prefix, separator := instance, ":"
	switch s.KeyPrefix {
	case PrefixInstance:
	case PrefixCustom:
		prefix, separator = s.KeyCustomPrefix, "-"
	default:
		return ""
	}
	if s.KeySeparator != nil {
		separator = *s.KeySeparator
	}
	return strings.TrimSuffix(prefix, separator) + separator
}
