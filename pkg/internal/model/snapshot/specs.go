package snapshot

import (
	"bytes"
	"crypto/sha256"
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// Specs decodes the spec of a workload's replicas once. The zero value is ready, for one goroutine and one encoding.
type Specs struct {
	decoded map[[sha256.Size]byte]*corev1.PodSpec
	last    *corev1.PodSpec
}

// randomLetters is the length of a token volume's ending.
const randomLetters = 5

// Decode takes a spec without its node's name. The result shares its parts.
func (s *Specs) Decode(encoded []byte, decode func([]byte, *corev1.PodSpec) error) (corev1.PodSpec, error) {
	prefix := []byte(tokenVolume + "-")
	hash, rest := sha256.New(), encoded
	if _, ending, found := bytes.Cut(encoded, prefix); found && len(ending) >= randomLetters {
		name := append(prefix, ending[:randomLetters]...)
		for before, after, found := bytes.Cut(rest, name); found; before, after, found = bytes.Cut(rest, name) {
			hash.Write(before)
			hash.Write(prefix)
			rest = after
		}
	}
	hash.Write(rest)
	key := [sha256.Size]byte(hash.Sum(nil))
	if spec := s.decoded[key]; spec != nil {
		return *spec, nil
	}
	spec := &corev1.PodSpec{}
	if err := decode(encoded, spec); err != nil {
		return *spec, err
	}
	if s.decoded == nil {
		s.decoded, s.last = map[[sha256.Size]byte]*corev1.PodSpec{}, &corev1.PodSpec{}
	}
	unrandomise(spec)
	shareInjected(spec, s.last)
	s.decoded[key], s.last = spec, spec
	return *spec, nil
}

// shareInjected lets two workloads hold one copy of what the injector and admission gave both, which is most of a spec.
func shareInjected(spec, earlier *corev1.PodSpec) {
	share(&spec.Volumes, earlier.Volumes)
	share(&spec.Tolerations, earlier.Tolerations)
	before := slices.Concat(earlier.InitContainers, earlier.Containers)
	for _, containers := range []*[]corev1.Container{&spec.InitContainers, &spec.Containers} {
		// A decoder leaves room for as many again.
		*containers = slices.Clone(*containers)
		for i := range *containers {
			c := &(*containers)[i]
			if j := slices.IndexFunc(before, func(other corev1.Container) bool { return other.Name == c.Name }); j >= 0 {
				shareContainer(c, &before[j])
			}
		}
	}
}

func shareContainer(c, earlier *corev1.Container) {
	share(&c.Args, earlier.Args)
	share(&c.Ports, earlier.Ports)
	share(&c.Resources, earlier.Resources)
	share(&c.VolumeMounts, earlier.VolumeMounts)
	share(&c.SecurityContext, earlier.SecurityContext)
	share(&c.ReadinessProbe, earlier.ReadinessProbe)
	share(&c.StartupProbe, earlier.StartupProbe)
	share(&c.Lifecycle, earlier.Lifecycle)
	c.Env = slices.Clone(c.Env)
	for i := range min(len(c.Env), len(earlier.Env)) {
		share(&c.Env[i], earlier.Env[i])
	}
}

func share[T any](own *T, earlier T) {
	if reflect.DeepEqual(*own, earlier) {
		*own = earlier
	}
}
