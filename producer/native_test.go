package producer

import "testing"

func TestAnAmountIsInTheCurrencyBesideIt(t *testing.T) {
	for _, c := range []struct{ raw, withCurrency, want string }{
		{"12.5", "USD;12.50", "12.5 USD"},
		{"1234.5678", "USD;1,234.57", "1234.5678 USD"},
		{"1200.4", "JPY;1200", "1200.4 JPY"},
		{"-3", "EUR;-3.00", "-3 EUR"},
		// The raw value was converted to the user's currency.
		{"10.87", "EUR;10.00", "10.00 EUR"},
		// This is no decimal, so it goes to nowstream.unparsed.
		{"1087", "EUR;1.000,00", "1.000,00 EUR"},
		{"1e999999999", "USD;1.00", "1.00 USD"},
		{"12.5", "", "12.5 "},
		{"", "USD;0.00", " "},
	} {
		amount, currency := splitMoney([]byte(c.raw), []byte(c.withCurrency))
		if got := string(amount) + " " + string(currency); got != c.want {
			t.Errorf("%q and %q: got %q, want %q", c.raw, c.withCurrency, got, c.want)
		}
	}
}
