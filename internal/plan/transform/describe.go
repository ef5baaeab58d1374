package transform

import "fmt"

// DescribeMask tells masks apart, and the keys of hashes too, by what they make of a fixed text.
func (r *Rows) DescribeMask(mask Mask) string {
	return fmt.Sprintf("mask %q", r.Mask(new(Scratch), mask, []byte("nowstream")))
}

// DescribeInputs says as what kind, and through which mask, each expression sees each of its columns.
func (r *Rows) DescribeInputs() []string {
	var lines []string
	for _, e := range r.all() {
		for i, in := range r.reads[e] {
			lines = append(lines, fmt.Sprintf("%s reads %s %d %s", e.setting, e.inputs[i], in.Kind, r.DescribeMask(in.mask)))
		}
	}
	return lines
}
