package snapshot

import (
	"bytes"
	"crypto/sha256"

	corev1 "k8s.io/api/core/v1"
)

// Specs decodes the spec of a workload's replicas once. The zero value is ready, for one goroutine and one encoding.
type Specs struct {
	decoded map[[sha256.Size]byte]*corev1.PodSpec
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
		s.decoded = map[[sha256.Size]byte]*corev1.PodSpec{}
	}
	s.decoded[key] = spec
	return *spec, nil
}
