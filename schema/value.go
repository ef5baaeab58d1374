package schema

// Value is one field's value, spelt as the Table API spells it.
type Value struct {
	Text []byte
	// Display is a reference's display value, for the codecs that hold it.
	Display []byte
	Null    bool
	// Plain promises that Text holds no character that JSON must escape.
	Plain bool
}
