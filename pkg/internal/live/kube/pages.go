package kube

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"strconv"

	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/encoding/protowire"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

func (c *Client) listPages(ctx context.Context, r *snapshot.Resource, version string) (listing, error) {
	location := path.Join("/apis", r.Group, version, r.Plural)
	if r.Group == "" {
		location = path.Join("/api", version, r.Plural)
	}
	accept, decode := runtime.ContentTypeJSON, (*listing).addJSON
	// A kind with a type of our own, such as a Secret without its values, must be decoded into that type.
	if _, whole := r.New().(runtime.Object); whole && scheme.Scheme.Recognizes(schema.GroupVersionKind{Group: r.Group, Version: version, Kind: r.Kind}) {
		accept, decode = runtime.ContentTypeProtobuf+","+runtime.ContentTypeJSON, (*listing).addBuiltIn
	}
	if r == snapshot.CRDs.Resource {
		accept = metadataOnly
	}
	fetch := func(position string) ([]byte, error) {
		request := c.raw.Get().AbsPath(location).SetHeader("Accept", accept).Param("limit", strconv.Itoa(pageSize))
		if r.Selector != "" {
			request.Param("labelSelector", r.Selector)
		}
		if r.Name != "" {
			request.Param("fieldSelector", "metadata.name="+r.Name)
		}
		if position != "" {
			request.Param("continue", position)
		}
		return bodyOf(request.Do(ctx))
	}
	var found listing
	page, err := fetch("")
	for more := true; err == nil && more; {
		// The server prepares the next page while this one is decoded.
		var next []byte
		var ahead errgroup.Group
		position, undecodable := positionAfter(page)
		if position != "" {
			ahead.Go(func() (err error) { next, err = fetch(position); return err })
		}
		if undecodable = cmp.Or(undecodable, decode(&found, r, page)); undecodable != nil {
			found.unseen = fmt.Sprintf("cannot decode the list of %s: %v", r, undecodable)
		}
		err = ahead.Wait()
		page, more = next, position != ""
	}
	if err != nil {
		return listing{}, err
	}
	return found, nil
}

// positionAfter reads a page's continue token without its items. It is empty on the last page.
func positionAfter(page []byte) (string, error) {
	var list struct {
		Metadata metav1.ListMeta `json:"metadata"`
	}
	wrapped, isProtobuf := bytes.CutPrefix(page, []byte("k8s\x00"))
	if !isProtobuf {
		err := json.Unmarshal(page, &list)
		return list.Metadata.Continue, err
	}
	// The list is field 2 of a runtime.Unknown, and its metadata is field 1 of any list.
	metadata := protobufField(protobufField(wrapped, 2), 1)
	if metadata == nil {
		return "", errors.New("it has no metadata")
	}
	err := list.Metadata.Unmarshal(metadata)
	return list.Metadata.Continue, err
}

func protobufField(message []byte, wanted protowire.Number) []byte {
	for {
		number, _, size := protowire.ConsumeField(message)
		if size < 0 {
			return nil
		}
		if number == wanted {
			_, _, tagSize := protowire.ConsumeTag(message)
			content, _ := protowire.ConsumeBytes(message[tagSize:])
			return content
		}
		message = message[size:]
	}
}

func (l *listing) addBuiltIn(r *snapshot.Resource, page []byte) error {
	list, _, err := scheme.Codecs.UniversalDeserializer().Decode(page, nil, nil)
	if err != nil {
		return err
	}
	return meta.EachListItem(list, func(item runtime.Object) error {
		object, ok := item.(metav1.Object)
		if !ok {
			return fmt.Errorf("an item is not a %s", r.Kind)
		}
		l.add(object)
		return nil
	})
}

// addJSON decodes item by item, so that one malformed object does not hide the others.
func (l *listing) addJSON(r *snapshot.Resource, page []byte) error {
	var list struct {
		Items []json.RawMessage `json:"items"`
	}
	if err := json.Unmarshal(page, &list); err != nil {
		return err
	}
	for _, item := range list.Items {
		object := r.New()
		if err := json.Unmarshal(item, object); err != nil {
			var named metav1.PartialObjectMetadata
			_ = json.Unmarshal(item, &named) // Only for the message.
			l.unseen = fmt.Sprintf("cannot decode %s: %v", r.Ref(&named), err)
			continue
		}
		l.add(object)
	}
	return nil
}

func (l *listing) add(object metav1.Object) {
	l.compactor.Compact(object)
	l.objects = append(l.objects, object)
}
