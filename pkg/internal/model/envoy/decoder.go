package envoy

import (
	"crypto/sha256"
	"fmt"
	"sync"

	"golang.org/x/sync/singleflight"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

const (
	// generationSize bounds the cache at twice this many bytes.
	generationSize = 16 << 20
	entryOverhead  = 256
)

// Decoder reads xDS resources, and remembers those seen lately. It is safe for concurrent use.
type Decoder struct {
	underWay singleflight.Group

	mu sync.Mutex
	// When recent is full it replaces older, so what is not asked for again drops out.
	recent, older map[cacheKey]*Resource
	// counted holds the resources of recent, each of which can have several keys.
	counted     map[*Resource]bool
	size, limit int
}

type cacheKey struct {
	typeURL string
	hash    [sha256.Size]byte
}

// NewDecoder returns a decoder with an empty cache.
func NewDecoder() *Decoder {
	return &Decoder{recent: map[cacheKey]*Resource{}, counted: map[*Resource]bool{}, limit: generationSize}
}

// Decode reads one resource from its protobuf bytes.
func (d *Decoder) Decode(typeURL string, raw []byte) (*Resource, error) {
	key := cacheKey{typeURL, sha256.Sum256(raw)}
	if r := d.remember(key, nil); r != nil {
		return r, nil
	}
	// The workloads of a namespace are read side by side, and all get the same large route table.
	decoded, err, _ := d.underWay.Do(typeURL+string(key.hash[:]), func() (any, error) { return d.decode(key, raw) })
	r, _ := decoded.(*Resource)
	return r, err
}

func (d *Decoder) decode(key cacheKey, raw []byte) (*Resource, error) {
	t, known := typeOf(key.typeURL)
	if !known {
		return nil, fmt.Errorf("%q is not a type of resource that is compared", key.typeURL)
	}
	if r := d.decodeInParts(t, raw); r != nil {
		return d.remember(key, r), nil
	}
	message := prototypes[t].ProtoReflect().New()
	r, err := d.decodeOnce(key, raw, message, func() (*Resource, error) {
		return newResource(t, fieldsTree(message, 0))
	})
	if err != nil {
		return nil, fmt.Errorf("decoding a resource of type %s: %w", t, err)
	}
	return r, nil
}

// decodeOnce fills message, and calls normalise unless an equal message has been seen. istiod writes the entries
// of a map in any order, so equal messages often differ in their bytes.
func (d *Decoder) decodeOnce(
	key cacheKey, raw []byte, message protoreflect.Message, normalise func() (*Resource, error),
) (*Resource, error) {
	if err := unmarshal.Unmarshal(raw, message.Interface()); err != nil {
		return nil, err
	}
	ordered, err := proto.MarshalOptions{Deterministic: true}.Marshal(message.Interface())
	if err != nil {
		return nil, err
	}
	orderedKey := cacheKey{key.typeURL, sha256.Sum256(ordered)}
	r := d.remember(orderedKey, nil)
	if r == nil {
		if r, err = normalise(); err != nil {
			return nil, err
		}
		r = d.remember(orderedKey, r)
	}
	return d.remember(key, r), nil
}

var unmarshal = proto.UnmarshalOptions{RecursionLimit: maxDepth}

func decodeWhole(t Type, raw []byte) (*Resource, error) {
	message := prototypes[t].ProtoReflect().New()
	if err := unmarshal.Unmarshal(raw, message.Interface()); err != nil {
		return nil, fmt.Errorf("decoding a resource of type %s: %w", t, err)
	}
	return newResource(t, fieldsTree(message, 0))
}

// remember returns the cached resource, or else stores and returns fresh, which may be nil.
func (d *Decoder) remember(key cacheKey, fresh *Resource) *Resource {
	d.mu.Lock()
	defer d.mu.Unlock()
	if r := d.recent[key]; r != nil {
		return r
	}
	r := d.older[key]
	if r == nil {
		r = fresh
	}
	if r == nil {
		return nil
	}
	if d.size > d.limit {
		d.older, d.recent, d.counted, d.size = d.recent, map[cacheKey]*Resource{}, map[*Resource]bool{}, 0
	}
	d.recent[key] = r
	d.size += entryOverhead
	if !d.counted[r] {
		d.counted[r], d.size = true, d.size+len(r.JSON)
	}
	return r
}
