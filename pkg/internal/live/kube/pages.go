package kube

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/tools/pager"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

var errUndecodable = errors.New("cannot decode the list")

func (c *Client) listPages(ctx context.Context, r *snapshot.Resource, version string) (listing, error) {
	options := metav1.ListOptions{Limit: pageSize, LabelSelector: r.Selector}
	if r == snapshot.Pods.Resource {
		options.Limit = podPageSize
	}
	if r.Name != "" {
		options.FieldSelector = "metadata.name=" + r.Name
	}
	pages := pager.New(c.pageReader(r, version))
	// A page that waits is not yet compacted.
	pages.PageBufferSize = 1
	var found listing
	err := pages.EachListItem(ctx, options, func(item runtime.Object) error { return found.add(r, item) })
	if errors.Is(err, errUndecodable) {
		found.unseen = err.Error()
	} else if err != nil {
		return listing{}, err
	}
	return found, nil
}

func (c *Client) pageReader(r *snapshot.Resource, version string) pager.ListPageFunc {
	location := path.Join("/apis", r.Group, version, r.Plural)
	if r.Group == "" {
		location = path.Join("/api", version, r.Plural)
	}
	accept, decode := runtime.ContentTypeJSON, whole(rawItems)
	// A kind with a type of our own, such as a Secret without its values, must be decoded into that type.
	_, builtIn := r.New().(runtime.Object)
	if builtIn && scheme.Scheme.Recognizes(schema.GroupVersionKind{Group: r.Group, Version: version, Kind: r.Kind}) {
		accept, decode = runtime.ContentTypeProtobuf+","+runtime.ContentTypeJSON, whole(builtInItems)
	}
	if r == snapshot.Pods.Resource {
		decode = new(podPages).decode
	}
	if r == snapshot.CRDs.Resource || r == snapshot.RemoteSecrets.Resource {
		accept = metadataOnly
	}
	return func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		request := c.raw.Get().AbsPath(location).SetHeader("Accept", accept).
			SpecificallyVersionedParams(&options, metav1.ParameterCodec, metav1.SchemeGroupVersion)
		body, err := request.Stream(ctx)
		if err != nil {
			return nil, err
		}
		defer body.Close()
		page := &watchedReader{Reader: body}
		list, err := decode(page)
		if page.failure != nil {
			return nil, page.failure
		} else if err != nil {
			return nil, fmt.Errorf("%w of %s: %w", errUndecodable, r, err)
		}
		return list, nil
	}
}

// watchedReader tells a connection that broke, which is worth another try, from a page that makes no sense.
type watchedReader struct {
	io.Reader
	failure error
}

func (w *watchedReader) Read(p []byte) (int, error) {
	n, err := w.Reader.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		w.failure = err
	}
	return n, err
}

// whole reads every page into one buffer, as each decoder copies what it keeps.
func whole(decode func([]byte) (runtime.Object, error)) func(io.Reader) (runtime.Object, error) {
	var page bytes.Buffer
	return func(body io.Reader) (runtime.Object, error) {
		page.Reset()
		if _, err := page.ReadFrom(body); err != nil {
			return nil, err
		}
		return decode(page.Bytes())
	}
}

func builtInItems(page []byte) (runtime.Object, error) {
	return runtime.Decode(scheme.Codecs.UniversalDeserializer(), page)
}

// rawItems leaves each item as JSON, so that one malformed object does not hide the others.
func rawItems(page []byte) (runtime.Object, error) {
	var list metav1.List
	err := json.Unmarshal(page, &list)
	for i, item := range list.Items {
		list.Items[i].Object = &runtime.Unknown{Raw: item.Raw}
	}
	return &list, err
}

func (l *listing) add(r *snapshot.Resource, item runtime.Object) error {
	object, isObject := item.(metav1.Object)
	if raw, isRaw := item.(*runtime.Unknown); isRaw {
		object = r.New()
		if err := json.Unmarshal(raw.Raw, object); err != nil {
			var named metav1.PartialObjectMetadata
			_ = json.Unmarshal(raw.Raw, &named) // Only for the message.
			l.unseen = fmt.Sprintf("cannot decode %s: %v", r.Ref(&named), err)
			return nil
		}
	} else if !isObject {
		return fmt.Errorf("%w of %s: an item is not a %s", errUndecodable, r, r.Kind)
	}
	l.compactor.Compact(object)
	l.objects = append(l.objects, object)
	return nil
}
