package schema

import (
	"encoding/binary"
	"math"
	"math/big"
	"math/bits"
	"strconv"
)

// The dictionary does not give a decimal's scale. These are the widest that the common warehouses all load.
const (
	decimalPrecision = 38
	decimalScale     = 9
)

func parseBoolean(text []byte) (value, ok bool) {
	switch string(text) {
	case "true", "1":
		return true, true
	case "false", "0":
		return false, true
	}
	return false, false
}

// number is a dot decimal taken apart: -012.50e3 is negative, "12", "50" and "e3".
type number struct {
	negative                  bool
	whole, fraction, exponent []byte
}

func splitNumber(text []byte) (n number, ok bool) {
	n.negative, text = cutSign(text)
	n.whole, text = cutDigits(text)
	if len(text) > 0 && text[0] == '.' {
		n.fraction, text = cutDigits(text[1:])
	}
	if len(n.whole)+len(n.fraction) == 0 {
		return n, false
	}
	for len(n.whole) > 0 && n.whole[0] == '0' {
		n.whole = n.whole[1:]
	}
	if len(text) == 0 {
		return n, true
	}
	n.exponent = text
	_, unsigned := cutSign(text[1:])
	power, rest := cutDigits(unsigned)
	return n, (text[0] == 'e' || text[0] == 'E') && len(power) > 0 && len(rest) == 0
}

func cutSign(text []byte) (negative bool, rest []byte) {
	if len(text) > 0 && (text[0] == '-' || text[0] == '+') {
		return text[0] == '-', text[1:]
	}
	return false, text
}

func cutDigits(text []byte) (digits, rest []byte) {
	i := 0
	for i < len(text) && text[i]-'0' <= 9 {
		i++
	}
	return text[:i], text[i:]
}

func parseInteger(text []byte) (int64, bool) {
	n, err := strconv.ParseInt(string(text), 10, 64)
	return n, err == nil
}

func parseFloat(text []byte) (float64, bool) {
	// ParseFloat alone would also take NaN, Inf and hexadecimal.
	if _, ok := splitNumber(text); !ok {
		return 0, false
	}
	f, err := strconv.ParseFloat(string(text), 64)
	return f, err == nil
}

// appendJSON writes every digit that the number was given with, in the only spelling that JSON allows.
// It always has a point: a sink that infers its types from 3 would store a later 21.75 as 21.
func (n number) appendJSON(dst []byte) []byte {
	if n.negative {
		dst = append(dst, '-')
	}
	if len(n.whole) == 0 {
		dst = append(dst, '0')
	}
	dst = append(append(dst, n.whole...), '.')
	if len(n.fraction) == 0 {
		dst = append(dst, '0')
	}
	return append(append(dst, n.fraction...), n.exponent...)
}

func parseUnscaled(text []byte) (unscaled [16]byte, ok bool) {
	n, ok := splitNumber(text)
	if !ok {
		return unscaled, false
	}
	return n.unscaled()
}

// appendDecimal undoes parseUnscaled, and writes the number as JSON. It refuses one of more digits than a decimal has.
func appendDecimal(dst, unscaled []byte, scale int) ([]byte, bool) {
	if len(unscaled) > 16 || scale < 0 || scale > decimalPrecision {
		return dst, false
	}
	n := new(big.Int).SetBytes(unscaled)
	if len(unscaled) > 0 && unscaled[0] >= 0x80 {
		n.Sub(n, new(big.Int).Lsh(big.NewInt(1), uint(8*len(unscaled))))
	}
	value := new(big.Rat).SetFrac(n, new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(scale)), nil))
	digits, _ := value.FloatPrec()
	return append(dst, value.FloatString(max(digits, 1))...), true
}

// unscaled gives the number times 10^decimalScale in big-endian two's complement. It refuses to round.
func (n number) unscaled() (out [16]byte, ok bool) {
	var power int64
	if len(n.exponent) > 0 {
		power, ok = parseInteger(n.exponent[1:])
		if !ok || power < math.MinInt8 || power > math.MaxInt8 {
			return out, false
		}
	}
	var high, low uint64
	kept := len(n.whole) + int(power) + decimalScale
	significant := 0
	for i := range max(kept, len(n.whole)+len(n.fraction)) {
		digit := n.digit(i)
		if i >= kept {
			if digit != 0 {
				return out, false
			}
			continue
		}
		if significant > 0 || digit != 0 {
			significant++
		}
		overflow, tens := bits.Mul64(low, 10)
		var carry uint64
		low, carry = bits.Add64(tens, digit, 0)
		high = high*10 + overflow + carry
	}
	if n.negative {
		var borrow uint64
		low, borrow = bits.Sub64(0, low, 0)
		high, _ = bits.Sub64(0, high, borrow)
	}
	binary.BigEndian.PutUint64(out[:8], high)
	binary.BigEndian.PutUint64(out[8:], low)
	return out, significant <= decimalPrecision
}

// digit counts from the left, ignoring the point, and gives zeros past the end.
func (n number) digit(i int) uint64 {
	if i < len(n.whole) {
		return uint64(n.whole[i] - '0')
	}
	i -= len(n.whole)
	if i < len(n.fraction) {
		return uint64(n.fraction[i] - '0')
	}
	return 0
}

// shortest drops the leading bytes of a two's complement number that only repeat its sign.
func shortest(b []byte) []byte {
	for len(b) > 1 && (b[0] == 0 && b[1] < 0x80 || b[0] == 0xff && b[1] >= 0x80) {
		b = b[1:]
	}
	return b
}
