package proxyconfig

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"slices"

	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	"google.golang.org/protobuf/encoding/protowire"
)

const virtualHostsField = 2

// routeTable decodes host by host. Each namespace gets a table of its own, in which nearly every host
// is the same as in the others. It returns nil for anything unusual, which is then decoded whole.
func (d *Decoder) routeTable(raw []byte) *Resource {
	var rest []byte
	var hosts []*Resource
	for len(raw) > 0 {
		number, kind, size := protowire.ConsumeField(raw)
		if size < 0 {
			return nil
		}
		if number == virtualHostsField && kind == protowire.BytesType {
			_, _, tagSize := protowire.ConsumeTag(raw)
			content, _ := protowire.ConsumeBytes(raw[tagSize:])
			host := d.virtualHost(content)
			if host == nil || host.Refers != nil {
				return nil
			}
			hosts = append(hosts, host)
		} else {
			rest = append(rest, raw[:size]...)
		}
		raw = raw[size:]
	}
	table, err := decodeWhole(Route, rest)
	if err != nil || len(hosts) == 0 {
		return nil
	}
	slices.SortFunc(hosts, func(a, b *Resource) int { return cmp.Compare(a.Name, b.Name) })
	parts := make([][]byte, len(hosts))
	for i, host := range hosts {
		if parts[i] = host.JSON; i > 0 && host.Name == hosts[i-1].Name {
			return nil
		}
	}
	content := table.Content()
	content["virtual_hosts"] = json.RawMessage(slices.Concat([]byte("["), bytes.Join(parts, []byte(",")), []byte("]")))
	table.JSON = encode(content)
	table.Hash = sha256.Sum256(table.JSON)
	return table
}

func (d *Decoder) virtualHost(raw []byte) *Resource {
	key := cacheKey{hash: sha256.Sum256(raw)}
	if host := d.remember(key, nil); host != nil {
		return host
	}
	message := (&routev3.VirtualHost{}).ProtoReflect()
	if unmarshal.Unmarshal(raw, message.Interface()) != nil {
		return nil
	}
	content := normalFields(fieldsTree(message, 1), message.Descriptor())
	name := text(content, "name")
	redactObject(content, false)
	return d.remember(key, &Resource{Name: name, JSON: encode(content), Refers: references(Route, name, content)})
}
