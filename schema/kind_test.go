package schema

import (
	"encoding/json"
	"fmt"
	"math/big"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/hamba/avro/v2"

	"github.com/nowstream/nowstream/internal/config"
)

func TestJSONValues(t *testing.T) {
	for kind, cases := range map[Kind]map[string]string{
		Text:     {"a\"\n<": `"a\"\n<"`, "\xff": "\"\uFFFD\""},
		Boolean:  {"true": "true", "0": "false", "yes": "null"},
		Integer:  {"-12": "-12", "007": "7", "+5": "5", "1.0": "null", "1,200": "null", "1_0": "null", "9223372036854775808": "null", "-": "null"},
		Float:    {"1.0E10": "1.0E10", ".5": "0.5", "5.": "5.0", "3": "3.0", "1e3": "1.0e3", "NaN": "null", "Infinity": "null", "0x10": "null", "1e999": "null", "1e": "null", ".": "null"},
		Decimal:  {"21": "21.0", "-012.50": "-12.50", "0.12345678901234567890123": "0.12345678901234567890123", "12,5": "null", " 1": "null"},
		Date:     {"2024-02-29": `"2024-02-29"`, "2100-02-29": "null", "0000-00-00": "null", "2025-03-09 00:00:00": "null"},
		DateTime: {"2025-03-09 14:05:07": `"2025-03-09T14:05:07.000Z"`, "2025-03-09": "null", "2025-03-09 24:00:00": "null"},
		Time:     {"1970-01-02 04:05:07": `"04:05:07Z"`, "04:05:07": `"04:05:07Z"`, "4:05": "null"},
	} {
		for text, want := range cases {
			if got, fits := kind.AppendJSON(nil, []byte(text)); string(got) != want || fits == (want == "null") {
				t.Errorf("kind %d, %q: got %s, %v; want %s", kind, text, got, fits, want)
			}
		}
	}
}

func TestDatesAgreeWithTheTimePackage(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 100_000 {
		text := fmt.Appendf(nil, "%04d-%02d-%02d %02d:%02d:%02d", 1+random.IntN(9999), random.IntN(14), 25+random.IntN(8), random.IntN(26), random.IntN(62), random.IntN(62))
		if random.IntN(4) == 0 {
			text[4+random.IntN(len(text)-4)] = "x-:/9"[random.IntN(5)]
		}
		want, err := time.Parse(time.DateTime, string(text))
		if got, ok := DateTime.parseSeconds(text); ok != (err == nil) || ok && got != want.Unix() {
			t.Fatalf("%s: got %d, %v; want %v, %v", text, got, ok, want, err)
		}
	}
}

func TestDecimalsAreExactOrRefused(t *testing.T) {
	field := avro.MustParse(`["null",` + avroTypes[Decimal] + `]`)
	limit, _ := new(big.Rat).SetString("1e29")
	random := rand.New(rand.NewPCG(2, 2))
	digits := func(most int) string {
		var text strings.Builder
		for range 1 + random.IntN(most) {
			text.WriteByte("0000199258"[random.IntN(10)])
		}
		return text.String()
	}
	refused := 0
	for range 20_000 {
		text := []string{"", "-"}[random.IntN(2)] + digits(34) + []string{"", "." + digits(12)}[random.IntN(2)] + []string{"", "", "e3", "E-11"}[random.IntN(4)]
		want, _ := new(big.Rat).SetString(text)
		wantFits := new(big.Rat).Mul(want, big.NewRat(1e9, 1)).IsInt() && new(big.Rat).Abs(want).Cmp(limit) < 0

		var got *big.Rat
		encoded, fits := Decimal.appendAvro(nil, &Value{Text: []byte(text)})
		if union, ok := avro.NewReader(nil, 0).Reset(encoded).ReadNext(field).(map[string]any); ok {
			got = union["bytes.decimal"].(*big.Rat)
		} else {
			refused++
		}
		if fits != wantFits || fits != (got != nil) || fits && got.Cmp(want) != 0 {
			t.Fatalf("%s: got %v, fits %v", text, got, fits)
		}
		inJSON, _ := Decimal.AppendJSON(nil, []byte(text))
		if got, _ := new(big.Rat).SetString(string(inJSON)); !json.Valid(inJSON) || got.Cmp(want) != 0 {
			t.Fatalf("%s became %s", text, inJSON)
		}
	}
	if refused < 1000 || refused > 19_000 {
		t.Errorf("%d refusals: the cases are one-sided", refused)
	}
}

func avroOf(t *testing.T, table string, fields []Field) string {
	return mustSerde(t, config.Stream{Format: config.Avro, Table: table}, fields).Schema()
}

func TestAvroAcceptsAnyName(t *testing.T) {
	fields := []Field{{Name: "sys_id", Required: true}, {Name: "a.b", Kind: Reference}, {Name: "a-b", Kind: Reference}, {Name: "é"}, {Name: "1st", Kind: Time}}
	parsed, err := parseAvro(avroOf(t, "sh$log", fields))
	if err != nil {
		t.Fatal(err)
	}
	record := parsed.(*avro.RecordSchema)
	got := record.FullName()
	for _, f := range record.Fields() {
		got += fmt.Sprint(" ", f.Name(), "/", f.HasDefault())
	}
	if want := "servicenow.sh_log sys_id/false a__b/true a_b/true _/true _1st/true"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
