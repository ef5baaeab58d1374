package producer

import (
	"fmt"
	"slices"

	"github.com/nowstream/nowstream/internal/plan/transform"
)

// Describe lists all that decides what a row's message holds, as sorted lines. They hold no key of a mask.
func (f *Format) Describe() []string {
	lines := []string{fmt.Sprintf("key %q %s", f.keyPrefix, f.describe(f.key, false))}
	for _, field := range f.fields {
		lines = append(lines, field.label()+" "+f.describe(field.source, field.withDisplay))
	}
	for _, h := range f.headers {
		lines = append(lines, "header "+h.name+" "+f.describe(h.source, h.labelled))
	}
	if f.raw {
		lines = append(lines, "raw")
	}
	if f.previous != nil {
		lines = append(lines, "previous")
	}
	if f.transforms != nil {
		lines = append(lines, f.transforms.DescribeInputs()...)
	}
	slices.Sort(lines)
	return lines
}

// KeyHashCheck changes with the mask_key of a hashed key. It is empty if the key is not hashed.
func (f *Format) KeyHashCheck() string {
	if f.key.mask == transform.Clear {
		return ""
	}
	return f.transforms.DescribeMask(f.key.mask)
}

func (f *Format) describe(s source, withDisplay bool) string {
	var text string
	switch s.from {
	case fromID:
		text = "id"
	case fromColumn:
		text = "column " + f.names[s.index]
	case fromDisplay:
		text, s.mask = "display "+f.names[s.index], max(s.mask, s.displayMask)
	case fromComputed:
		text = "computed " + f.transforms.Computed[s.index].Name
	}
	text += conversionNames[s.as]
	if s.mask != transform.Clear {
		text += " " + f.transforms.DescribeMask(s.mask)
	}
	if withDisplay && s.from == fromColumn {
		text += " with " + f.describe(s.display(), false)
	}
	return text
}
