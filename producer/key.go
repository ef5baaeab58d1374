package producer

// Key returns a message's key, in the stream's key format. ownKey is its text, or empty if the id alone gives that.
func (f *Format) Key(buf *Buffer, id, ownKey string) []byte {
	prefix := ""
	if ownKey == "" {
		prefix, ownKey = f.keyPrefix, id
	}
	text := join(buf, prefix, ownKey)
	if f.KeySerde() == nil {
		return text
	}
	buf.text = f.EncodeKey(buf.text[:0], &buf.message, text)
	return buf.keep(buf.text)
}

// KeyPrefix returns what the text of every key starts with.
func (f *Format) KeyPrefix() string { return f.keyPrefix }
