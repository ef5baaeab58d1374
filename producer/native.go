package producer

import (
	"bytes"
	"math/big"
	"slices"
	"strconv"
	"time"

	"github.com/nowstream/nowstream/discovery"
	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/schema"
)

// conversion is what values: native makes of a column's text.
type conversion uint8

const (
	asText conversion = iota
	asSeconds
	asAmount
	asCurrency
)

var (
	nativeConversions = map[string]conversion{"glide_duration": asSeconds, "timer": asSeconds, "currency": asAmount, "price": asAmount}
	conversionKinds   = map[conversion]schema.Kind{asSeconds: schema.Integer, asAmount: schema.Decimal}
	conversionNames   = map[conversion]string{asSeconds: " in seconds", asAmount: " as amount", asCurrency: " as currency"}
)

func conversionOf(s config.Stream, column discovery.Column) conversion {
	if s.Values != config.Native {
		return asText
	}
	return nativeConversions[column.Type]
}

// IsMoney reports whether a stream publishes a column as an amount and a currency, which the instance sends only with display values.
func IsMoney(s config.Stream, column discovery.Column) bool {
	return conversionOf(s, column) == asAmount
}

func (l *layout) conversionOf(name string) conversion { return conversionOf(l.Stream, l.columns[name]) }

func (l *layout) kindOf(column discovery.Column) schema.Kind {
	if column.Name != "" && column.Name == l.Selection.Supplied {
		return schema.TextMap
	}
	if kind, ok := conversionKinds[conversionOf(l.Stream, column)]; ok {
		return kind
	}
	return schema.KindOf(column.Type)
}

// native returns the fields that a column gives in the value. Keys and headers keep the Table API's text.
func (l *layout) native(f field) []field {
	if f.from != fromColumn {
		return []field{f}
	}
	f.as = l.conversionOf(f.Name)
	if f.as != asAmount {
		return []field{f}
	}
	currency := field{Field: schema.Field{Name: f.Name + CurrencySuffix}, source: f.source}
	currency.as = asCurrency
	if slices.ContainsFunc(l.Columns, func(c discovery.Column) bool { return c.Name == currency.Name }) {
		currency.Name += "_code"
	}
	return []field{f, currency}
}

// CurrencySuffix follows the name of an amount in that of its currency.
const CurrencySuffix = "_currency"

// convert leaves a text that is not of its type as it is, for the header nowstream.unparsed.
func (d *Draft) convert(s source, text []byte) []byte {
	if s.as == asSeconds {
		return s.as.apply(text, nil)
	}
	return s.as.apply(text, d.Row.Currency(s.index))
}

func (as conversion) apply(text, withCurrency []byte) []byte {
	if as == asSeconds {
		// A duration is stored as that long after the start of 1970.
		end, err := time.Parse(time.DateTime, string(text))
		if err != nil {
			return text
		}
		return strconv.AppendInt(nil, end.Unix(), 10)
	}
	amount, currency := splitMoney(text, withCurrency)
	if as == asCurrency {
		return currency
	}
	return amount
}

// splitMoney takes both amount and currency from a text such as "USD;12.50", since the raw value may have been
// converted to another currency. Where the raw value is the same amount before rounding, it has the amount's digits.
func splitMoney(raw, withCurrency []byte) (amount, currency []byte) {
	currency, amount, ok := bytes.Cut(withCurrency, []byte(";"))
	if !ok || len(raw) == 0 {
		return raw, nil
	}
	whole, fraction, hasPoint := bytes.Cut(amount, []byte("."))
	if hasPoint && !bytes.ContainsRune(fraction, ',') {
		amount = slices.Concat(bytes.ReplaceAll(whole, []byte(","), nil), []byte("."), fraction)
	}
	if roundsTo(raw, amount, len(fraction)) {
		return raw, currency
	}
	return amount, currency
}

// roundsTo reports whether two numbers differ by at most half of the last of so many places.
func roundsTo(exact, rounded []byte, places int) bool {
	const maxDigits = 64 // bounds the arithmetic on a hostile value
	if len(exact)+len(rounded) > maxDigits || bytes.ContainsAny(slices.Concat(exact, rounded), "eEpP/") {
		return false
	}
	a, isNumber := new(big.Rat).SetString(string(exact))
	b, isNumberToo := new(big.Rat).SetString(string(rounded))
	half, _ := new(big.Rat).SetString("0.5e-" + strconv.Itoa(places))
	return isNumber && isNumberToo && a.Abs(a.Sub(a, b)).Cmp(half) <= 0
}
