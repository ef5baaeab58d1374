package plan

import (
	"slices"

	"github.com/nowstream/nowstream/discovery"
	"github.com/nowstream/nowstream/internal/plan/transform"
	"github.com/nowstream/nowstream/internal/problem"
)

// refuseCastsAroundMasks refuses ref_<class> as a second name for a field: one that is masked, that defaults excludes,
// or that children publishes anyway.
func (r *resolver) refuseCastsAroundMasks() {
	t := r.Stream.Transforms
	for _, name := range slices.Compact(slices.Sorted(slices.Values(r.read))) {
		switch plain := discovery.WithoutCasts(name); {
		case plain == name:
		case r.Stream.Children && !r.lenient && firstStep(plain) != firstStep(name):
			r.fail("children", problem.Usagef("%s names a class, and each row already has the columns of its own", name).Remedyf("write %s", plain))
		case transform.MaskOf(t, plain) > transform.MaskOf(t, name):
			r.fail("mask", problem.Usagef("%s would publish the value of %s, which is masked", name, plain).Remedyf("mask %s too", name))
		case slices.Contains(r.Stream.Inherited.ExcludeFields, plain):
			r.fail("exclude_fields", problem.Usagef("%s would publish the value of %s, which defaults excludes", name, plain).
				Remedyf("leave it out, or set exclude_fields: [] in the stream"))
		}
	}
}
