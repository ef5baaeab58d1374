package encoded

import (
	"reflect"
	"testing"
)

func TestParse(t *testing.T) {
	got := Parse("a=1^ORb!=x^^y^cINSTANCEOFtask^NQRLQUERYt.c,>=1^dNOT IN1,2^ENDRLQUERY^junk^ORDERBYDESCa^ORDERBYb^EQ")
	want := Query{
		Branches: []Branch{
			{Groups: []Group{{{"a", Equal, "1"}, {"b", NotEqual, "x^y"}}, {{"c", InstanceOf, "task"}}}},
			{
				Groups:  []Group{{{Field: "junk"}}},
				Related: []Related{{Term{"t.c", GreaterOrEqual, "1"}, []Group{{{"d", NotIn, "1,2"}}}}},
			},
		},
		Order: []Sort{{"a", true}, {"b", false}},
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}
