package problem

import (
	"errors"
	"fmt"
	"io"
	"testing"
	"time"
)

func TestSplit(t *testing.T) {
	p := Stopf("a; b").Remedyf("b")
	for err, want := range map[error][2]string{
		io.EOF:                            {"EOF", ""},
		Stopf("a; b"):                     {"a; b", ""},
		p:                                 {"a; b", "b"},
		fmt.Errorf("x; b: %w (twice)", p): {"x; b: a; b (twice)", "b"},
	} {
		if cause, remedy := Split(err); [2]string{cause, remedy} != want {
			t.Errorf("%v: cause %q, remedy %q", err, cause, remedy)
		}
	}
}

func TestInSettingKeepsTheProblem(t *testing.T) {
	inner := Usagef("bad: %w", io.EOF).Remedyf("mend it")
	err := InSetting("filter", fmt.Errorf("term 2: %w", inner))
	p, ok := errors.AsType[*Problem](err)
	if !ok || p.Setting != "filter" || inner.Setting != "" || !IsUsage(err) || !errors.Is(err, io.EOF) || err.Error() != "filter: term 2: bad: EOF; mend it" {
		t.Errorf("got %#v", err)
	}
	if IsFatal(InSetting("filter", io.EOF)) {
		t.Error("a retriable error became fatal")
	}
}

func TestBackoffDoublesUpToItsBound(t *testing.T) {
	b := Backoff{First: time.Second, Max: time.Minute}
	for failures, want := range map[int]time.Duration{1: time.Second, 3: 4 * time.Second, 7: time.Minute, 1000: time.Minute} {
		if got := b.Delay(failures); got < want*3/4 || got > want*5/4 {
			t.Errorf("after %d failures: %s, want about %s", failures, got, want)
		}
	}
}
