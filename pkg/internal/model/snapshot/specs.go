package snapshot

import (
	"bytes"
	"crypto/sha256"
	"maps"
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
		name := slices.Concat(prefix, ending[:randomLetters])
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
	if slices.EqualFunc(spec.Volumes, earlier.Volumes, func(a, b corev1.Volume) bool { return alike(&a, &b) }) {
		spec.Volumes = earlier.Volumes
	}
	for _, lists := range [][2]*[]corev1.Container{
		{&spec.InitContainers, &earlier.InitContainers}, {&spec.Containers, &earlier.Containers},
	} {
		// A decoder leaves room for as many again.
		own, before := slices.Clone(*lists[0]), *lists[1]
		for i := range min(len(own), len(before)) {
			shareContainer(&own[i], &before[i])
		}
		*lists[0] = own
	}
}

func shareContainer(c, earlier *corev1.Container) {
	if slices.Equal(c.Args, earlier.Args) {
		c.Args = earlier.Args
	}
	if slices.EqualFunc(
		c.VolumeMounts,
		earlier.VolumeMounts,
		func(a, b corev1.VolumeMount) bool { return alike(&a, &b) },
	) {
		c.VolumeMounts = earlier.VolumeMounts
	}
	if maps.Equal(c.Resources.Limits, earlier.Resources.Limits) &&
		maps.Equal(c.Resources.Requests, earlier.Resources.Requests) {
		c.Resources.Limits, c.Resources.Requests = earlier.Resources.Limits, earlier.Resources.Requests
	}
	sharePointer(&c.SecurityContext, earlier.SecurityContext)
	sharePointer(&c.ReadinessProbe, earlier.ReadinessProbe)
	sharePointer(&c.StartupProbe, earlier.StartupProbe)
	sharePointer(&c.Lifecycle, earlier.Lifecycle)
	c.Env = slices.Clone(c.Env)
	for i := range min(len(c.Env), len(earlier.Env)) {
		if c.Env[i] == earlier.Env[i] || c.Env[i].ValueFrom != nil && alike(&c.Env[i], &earlier.Env[i]) {
			c.Env[i] = earlier.Env[i]
		}
	}
}

type encodable interface{ Marshal() ([]byte, error) }

func sharePointer[P interface {
	comparable
	encodable
}](own *P, earlier P) {
	var none P
	if *own != none && earlier != none && alike(*own, earlier) {
		*own = earlier
	}
}

// alike compares encodings, which is many times faster than reflection.
func alike(a, b encodable) bool {
	one, err := a.Marshal()
	other, otherErr := b.Marshal()
	return err == nil && otherErr == nil && bytes.Equal(one, other)
}
