package servicenow

// Currency returns a money field's currency and amount, such as "USD;12.50".
func (r Row) Currency(int) []byte { return nil }
