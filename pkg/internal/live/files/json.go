package files

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
	"sync"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	jsonv1 "github.com/go-json-experiment/json/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

// stream reads JSON documents. It peeks at each object's kind, then decodes it once, straight into its type.
type stream struct {
	*Parser
	Content
	text    []byte
	decoder *jsontext.Decoder
	// lines is how many end before the offset counted.
	lines, counted int
	specs          snapshot.Specs
	scratch        []byte
}

var resourcesByKind = sync.OnceValue(func() map[schema.GroupKind][]*snapshot.Resource {
	kinds := map[schema.GroupKind][]*snapshot.Resource{}
	for _, r := range snapshot.Resources() {
		kind := schema.GroupKind{Group: r.Group, Kind: r.Kind}
		kinds[kind] = append(kinds[kind], r)
	}
	return kinds
})

// parent is the list that a value is in.
type parent struct {
	depth int
	saved bool
	// ofPods is set for the API server's own list of them, whose items need not be searched for a kind.
	ofPods bool
	// itemType is for the API server's own lists, whose items do not repeat their kind.
	itemType func() api.TypeMeta
}

// placedError is one that names its line already.
type placedError struct{ error }

func (e placedError) Unwrap() error { return e.error }

func atLine(line int, err error) error { return placedError{fmt.Errorf("line %d: %w", line, err)} }

// newDecoder reads a text in place and in one pass, and takes all that encoding/json does.
func newDecoder(text []byte) *jsontext.Decoder {
	return jsontext.NewDecoder(bytes.NewBuffer(text), lenient)
}

var lenient = jsonv2.JoinOptions(jsonv1.DefaultOptionsV1(), jsonv1.ReportErrorsWithLegacySemantics(false))

func (s *stream) decode(into any) error {
	value, err := s.decoder.ReadValue()
	if err != nil {
		return err
	}
	return jsonv1.Unmarshal(value, into)
}

func (p *Parser) parseJSON(text []byte) (*Content, error) {
	s := &stream{Parser: p, text: text, decoder: newDecoder(text)}
	for len(bytes.TrimLeft(text[s.decoder.InputOffset():], " \t\n")) > 0 {
		if err := s.value(parent{}); err != nil {
			return nil, err
		}
	}
	return new(s.Content), nil
}

// value reads an object, a list, an array of them or null.
func (s *stream) value(in parent) error {
	rest := bytes.TrimLeft(s.text[s.decoder.InputOffset():], " \t\n,")
	start := len(s.text) - len(rest)
	var err error
	switch {
	case in.depth > maxDepth:
		err = errTooDeep
	case bytes.HasPrefix(rest, []byte("[")):
		_, err = s.array(in)
	case bytes.HasPrefix(rest, []byte("{")):
		err = s.document(start, in)
	default:
		var token jsontext.Token
		if token, err = s.decoder.ReadToken(); err == nil && token.Kind() != 'n' {
			err = errors.New("this is not a Kubernetes object; " +
				"give manifests, or the output of kubectl get with -o json or -o yaml")
		}
	}
	return s.place(start, err)
}

var errTooDeep = fmt.Errorf("nested deeper than the limit of %d levels; check that it is the right file", maxDepth)

func (s *stream) place(start int, err error) error {
	var syntax *jsontext.SyntacticError
	switch {
	case err == nil || errors.As(err, &placedError{}):
		return err
	case errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF):
		start = len(bytes.TrimRight(s.text, "\n"))
		err = errors.New("the file ends inside an object, so it is cut off; save or copy it again")
	case errors.As(err, &syntax):
		start = min(int(syntax.ByteOffset), len(s.text))
		err = fmt.Errorf("not valid JSON (%w); correct it, or save the file again", syntax.Err)
	}
	return atLine(1+bytes.Count(s.text[:start], []byte("\n")), err)
}

func (s *stream) array(in parent) (count int, err error) {
	if token, err := s.decoder.ReadToken(); err != nil || token.Kind() == 'n' {
		return 0, err
	} else if token.Kind() != '[' {
		return 0, errors.New("items is not a list; correct it")
	}
	for in.depth++; s.decoder.PeekKind() != ']'; count++ {
		if err := s.value(in); err != nil {
			return 0, err
		}
	}
	_, err = s.decoder.ReadToken()
	return count, err
}

// peek reads no further than it must. It leaves errors to the decoding that follows.
func peek(text []byte, pastItems bool) (found api.TypeMeta, isList, empty bool) {
	decoder := newDecoder(text)
	_, err := decoder.ReadToken()
	typed := func() bool { return found.APIVersion != "" && found.Kind != "" }
	for empty = true; err == nil && !typed() && decoder.PeekKind() != '}'; empty = false {
		var name jsontext.Token
		switch name, err = decoder.ReadToken(); {
		case err != nil:
		case name.String() == "apiVersion":
			err = jsonv2.UnmarshalDecode(decoder, &found.APIVersion)
		case name.String() == "kind":
			err = jsonv2.UnmarshalDecode(decoder, &found.Kind)
		case name.String() == "items" && !pastItems:
			return found, true, false
		default:
			_, err = decoder.ReadValue()
		}
	}
	return found, strings.HasSuffix(found.Kind, "List") || isSnapshot(found), empty
}

func isSnapshot(t api.TypeMeta) bool {
	return t.Kind == snapshotKind && groupOf(t) == groupOf(api.Type(snapshotKind))
}

func groupOf(t api.TypeMeta) string {
	return t.APIVersion[:max(strings.Index(t.APIVersion, "/"), 0)]
}

func (s *stream) document(start int, in parent) error {
	found, isList, empty := api.TypeMeta{APIVersion: "v1", Kind: snapshot.Pods.Kind}, false, false
	if !in.ofPods {
		found, isList, empty = peek(s.text[start:], false)
	}
	if isList {
		return s.list(start, in)
	}
	if found == (api.TypeMeta{}) && in.itemType != nil {
		found = in.itemType()
	}
	kinds := resourcesByKind()[schema.GroupKind{Group: groupOf(found), Kind: found.Kind}]
	if len(kinds) == 0 || found.APIVersion == "" {
		if err := s.decoder.SkipValue(); err != nil || empty {
			return err
		}
		if found.APIVersion == "" || found.Kind == "" {
			return errors.New("this object lacks apiVersion or kind, so it is cut off or no Kubernetes object; " +
				"complete it, or leave it out")
		}
		if misspelt(found) {
			return fmt.Errorf("no cluster would take kind %q of apiVersion %q; check the spelling",
				found.Kind, found.APIVersion)
		}
	}
	s.Documents++
	s.lines, s.counted = s.lines+bytes.Count(s.text[s.counted:start], []byte("\n")), start
	before := len(s.Objects)
	for i, r := range kinds {
		object := r.New()
		var err error
		if pod, is := object.(*corev1.Pod); is && in.depth > 0 {
			err = s.decodePod(pod)
		} else if i == 0 {
			err = s.decode(object)
		} else {
			err = jsonv1.Unmarshal(s.text[start:s.decoder.InputOffset()], object)
		}
		if err != nil {
			return fmt.Errorf("cannot read %s: %w; correct it", strings.TrimSpace(r.Kind+" "+object.GetName()), err)
		}
		if err := s.add(r, object, in); err != nil {
			return err
		}
	}
	if len(s.Objects) == before {
		s.Others++
	}
	return nil
}

var wellFormedType = regexp.MustCompile(`^([a-z0-9.-]+/)?[a-z0-9-]+ [A-Za-z][A-Za-z0-9-]*$`)

// misspelt tells a mistyped kind, whose object must not go unjudged, from one that no rule reads.
func misspelt(t api.TypeMeta) bool {
	resembles := func(group, kind string) bool { return group == groupOf(t) && strings.EqualFold(kind, t.Kind) }
	for kind := range resourcesByKind() {
		if resembles(kind.Group, kind.Kind) || resembles(kind.Group, kind.Kind+"List") {
			return true
		}
		// Each of Istio's kinds is in one of its groups only.
		if strings.HasSuffix(kind.Group, ".istio.io") && strings.HasSuffix(groupOf(t), "istio.io") &&
			strings.EqualFold(kind.Kind, t.Kind) {
			return true
		}
	}
	// No rule reads a HelmRelease, but Istio's settings are taken from one.
	if resembles("helm.toolkit.fluxcd.io", "HelmRelease") {
		return t.Kind != "HelmRelease"
	}
	if resembles("", "List") || resembles(groupOf(api.Type(snapshotKind)), snapshotKind) {
		return true
	}
	return !wellFormedType.MatchString(t.APIVersion + " " + t.Kind)
}

func (s *stream) add(r *snapshot.Resource, object metav1.Object, in parent) error {
	if object.SetName(cmp.Or(object.GetName(), object.GetGenerateName())); object.GetName() == "" {
		if r == snapshot.IstioOperators.Resource {
			return nil // istioctl needs no name.
		}
		return fmt.Errorf("this %s has no metadata.name, so it is cut off or incomplete; add the name", r.Kind)
	}
	// A snapshot also holds the ConfigMap that istiod names, whatever its labels.
	if !listed(r, object) && (!in.saved || r != snapshot.ConfigMaps.Resource) {
		return nil
	}
	if !in.saved {
		if err := applyDefaults(r, object); err != nil {
			return fmt.Errorf("%s %w, so it is cut off or only a patch; give the whole object", r.Ref(object), err)
		}
	}
	s.compactor.Compact(object)
	s.Objects = append(s.Objects, Object{
		Object: object, Resource: r, Line: s.lines + 1,
		Saved: in.saved, Listed: !in.saved && in.depth > 0 && object.GetUID() != "",
	})
	return nil
}

func (s *stream) list(start int, in parent) error {
	in.itemType = sync.OnceValue(func() api.TypeMeta {
		found, _, _ := peek(s.text[start:], true)
		found.Kind = strings.TrimSuffix(strings.TrimSuffix(found.Kind, "List"), snapshotKind)
		return found
	})
	var head header
	var metadata metav1.ListMeta
	hasItems, stray := false, ""
	parts := map[string]any{
		"apiVersion": &head.APIVersion, "kind": &head.Kind, "metadata": &metadata, "formatVersion": &head.FormatVersion,
		"cluster": &head.Cluster, "kubernetes": &head.Kubernetes, "seen": &head.Seen, "unseen": &head.Unseen,
		"objects": &head.Objects,
	}
	count := 0
	_, err := s.decoder.ReadToken()
	for err == nil && s.decoder.PeekKind() != '}' {
		var token jsontext.Token
		token, err = s.decoder.ReadToken()
		switch name := token.String(); {
		case err != nil:
		case name == "items":
			in.saved, hasItems = head.FormatVersion != 0, true
			in.ofPods = head.TypeMeta == api.TypeMeta{APIVersion: "v1", Kind: "PodList"}
			count, err = s.array(in)
		case parts[name] != nil:
			err = s.decode(parts[name])
			if wrong, ok := errors.AsType[*jsonv1.UnmarshalTypeError](err); ok {
				return fmt.Errorf("the list's field %s holds an unexpected %s; correct it", name, wrong.Value)
			}
		default:
			stray, err = name, s.decoder.SkipValue()
		}
		if head.FormatVersion > formatVersion {
			return fmt.Errorf("this snapshot has format %d, and this build reads up to format %d; "+
				"update the plugin, or take the snapshot again with this build",
				head.FormatVersion, formatVersion)
		}
	}
	if err == nil {
		_, err = s.decoder.ReadToken()
	}
	s.Documents++
	switch {
	case err != nil:
		return err
	case isSnapshot(head.TypeMeta):
		return s.addSaved(head, count)
	case head.Kind == "" || hasItems && !strings.HasSuffix(head.Kind, "List"):
		// kubectl prints the kind after the items.
		return errors.New("the list that starts here lacks its kind, List, so it is cut off; save or copy it again")
	case !hasItems && stray != "" && listsKnownKinds(head.TypeMeta):
		return fmt.Errorf("this list has no items, but %q; check the spelling", stray)
	case metadata.Continue != "":
		return errors.New("this list is one page of several; save it with kubectl get, which reads them all")
	}
	return nil
}

// listsKnownKinds is false for another program's kind that only ends in List.
func listsKnownKinds(t api.TypeMeta) bool {
	item := schema.GroupKind{Group: groupOf(t), Kind: strings.TrimSuffix(t.Kind, "List")}
	return item == schema.GroupKind{} || len(resourcesByKind()[item]) > 0
}
