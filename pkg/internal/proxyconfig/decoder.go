package proxyconfig

import (
	"crypto/sha256"
	"fmt"
	"sync"

	"golang.org/x/sync/singleflight"
	"google.golang.org/protobuf/proto"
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
	size, limit   int
}

type cacheKey struct {
	typeURL string
	hash    [sha256.Size]byte
}

// NewDecoder returns a decoder with an empty cache.
func NewDecoder() *Decoder {
	return &Decoder{recent: map[cacheKey]*Resource{}, limit: generationSize}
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
	if t == Route {
		if table := d.routeTable(raw); table != nil {
			return d.remember(key, table), nil
		}
	}
	r, err := decodeWhole(t, raw)
	if err != nil {
		return nil, err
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
		d.older, d.recent, d.size = d.recent, map[cacheKey]*Resource{}, 0
	}
	d.recent[key] = r
	d.size += len(r.JSON) + entryOverhead
	return r
}
