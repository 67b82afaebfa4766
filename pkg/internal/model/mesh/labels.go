package mesh

import (
	"maps"
	"strings"

	"k8s.io/utils/ptr"
)

// InjectionLabels are the two labels that choose a revision. Nil means that the label is absent,
// which is not the same as empty.
type InjectionLabels struct {
	Rev       *string `json:"rev,omitempty"`
	Injection *string `json:"injection,omitempty"`
}

// LabelsOf picks the injection labels out of an object's labels.
func LabelsOf(labels map[string]string) InjectionLabels {
	var picked InjectionLabels
	if value, ok := labels[RevisionLabel]; ok {
		picked.Rev = &value
	}
	if value, ok := labels[InjectionLabel]; ok {
		picked.Injection = &value
	}
	return picked
}

// Naming returns labels that name one tag or revision, and nothing else.
func Naming(name string) InjectionLabels { return InjectionLabels{Rev: &name} }

// Name returns the tag or revision in the revision label, or "".
func (l InjectionLabels) Name() string { return ptr.Deref(l.Rev, "") }

// Equal compares by value.
func (l InjectionLabels) Equal(other InjectionLabels) bool {
	return ptr.Equal(l.Rev, other.Rev) && ptr.Equal(l.Injection, other.Injection)
}

// byKey returns both labels, nil where absent, as a merge patch wants them.
func (l InjectionLabels) byKey() map[string]*string {
	return map[string]*string{RevisionLabel: l.Rev, InjectionLabel: l.Injection}
}

// Over returns a copy of labels with these in place of its own injection labels.
func (l InjectionLabels) Over(labels map[string]string) map[string]string {
	merged := make(map[string]string, len(labels)+1)
	maps.Copy(merged, labels)
	for key, value := range l.byKey() {
		if value == nil {
			delete(merged, key)
		} else {
			merged[key] = *value
		}
	}
	return merged
}

// Pairs returns the labels that are present, as key=value.
func (l InjectionLabels) Pairs() []string {
	pairs := []string{}
	if l.Injection != nil {
		pairs = append(pairs, InjectionLabel+"="+*l.Injection)
	}
	if l.Rev != nil {
		pairs = append(pairs, RevisionLabel+"="+*l.Rev)
	}
	return pairs
}

func (l InjectionLabels) String() string {
	if pairs := l.Pairs(); len(pairs) > 0 {
		return strings.Join(pairs, ",")
	}
	return "no label"
}
