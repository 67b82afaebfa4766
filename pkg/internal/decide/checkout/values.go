package checkout

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/overlay"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/settings"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/source"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/step"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/text/splice"
)

// holders returns the places that set a value, the one that counts first.
func (d *declaration) holders(keys []string) (places []splice.Node) {
	for _, layer := range d.layers {
		places = append(places, layer.At(keys...))
	}
	for _, item := range d.parameters {
		if name, _, _ := strings.Cut(item.At("name").Text(), "["); name == strings.Join(keys, ".") {
			places = append(places, item.At("value"))
		}
	}
	slices.Reverse(places)
	return filter(places, splice.Node.Exists)
}

// holder returns the place that counts, or the zero node.
func (d *declaration) holder(keys ...string) splice.Node {
	return append(d.holders(keys), splice.Node{})[0]
}

func (d *declaration) isParameter(node splice.Node) bool {
	return slices.ContainsFunc(d.parameters, func(item splice.Node) bool { return item.At("value").Is(node) })
}

func (d *declaration) usesFile(file *splice.File) bool {
	return slices.ContainsFunc(d.layers, func(layer splice.Node) bool { return layer.Is(file.Root()) })
}

// unseen returns what the release has from values that are not in the folder, or nil.
func (e *editor) unseen(d *declaration) *overlay.Overlay {
	for _, r := range e.releases {
		if d.elsewhere.Exists() && r.Name == d.name() && d.isIn(r.Namespace) {
			return r.Values
		}
	}
	return nil
}

// home is where a new key goes: beside the inline values, or without any into a file that is this release's alone.
func (e *editor) home(d *declaration) splice.Node {
	for _, layer := range slices.Backward(d.layers) {
		if !d.inline.Exists() && d.usesFile(layer.File) && !layer.Is(d.inline) &&
			len(filter(e.declarations, func(o *declaration) bool { return o.usesFile(layer.File) })) == 1 {
			return layer
		}
	}
	return d.inline
}

// setValue makes the change to one of a release's values, and returns the file that has it.
func (e *editor) setValue(d *declaration, keys []string, field source.Field) (string, error) {
	holders, held, after := d.holders(keys), d.holder(keys...), content(field.After)
	node, parameter, copied := held, d.isParameter(held), e.change.Action == api.SourceAdd
	switch {
	case copied && !parameter:
		node = d.inline.At(keys...)
	case !held.Exists():
		node = e.home(d).At(keys...)
	}
	unseen := !held.Exists() && d.elsewhere.Exists()
	if unseen && !copied && !empty(content(field.Before)) {
		return "", fmt.Errorf("%s may come from the values that %s refers to", field.Path, d.elsewhere)
	}
	if parameter && isTags(field) {
		return "", refusal{fmt.Sprintf("%s sets the tags as a parameter", held), "make them values, or " + byHand}
	}
	if parameter && after != nil {
		after = fmt.Sprint(after)
	}
	done := same(held.Value(), after)
	if isTags(field) && !copied {
		added, removed := retag(list(held.Value()), field)
		done = len(added)+len(removed) == 0
	}
	if done && (!unseen || !copied) {
		return cmp.Or(held.File, node.File).Name, nil
	}
	if !copied {
		if err := cmp.Or(expect(node, field), e.unshared(d, node, keys, field)); err != nil {
			return "", err
		}
	}
	var err error
	// A key must stay if its removal would uncover another value.
	covers := len(holders) > 1 || d.elsewhere.Exists() && isTags(field) || copied
	switch {
	case isTags(field) && copied:
		err = node.Set(append([]any{}, list(after)...))
	case isTags(field):
		err = e.putTags(node, list(held.Value()), field)
		if err == nil && after == nil && empty(node.Value()) && !covers && node.IsLast() {
			err = node.Delete()
		}
	case after != nil:
		err = node.Set(after)
	case covers || isRevision(field) && !parameter && node.Quoted():
		err = node.Set("")
	case parameter:
		err = node.Parent().Delete()
	default:
		err = node.Delete()
	}
	if err == nil && copied && !d.holder(keys...).Is(node) {
		return "", fmt.Errorf("%s overrides the copy's own %s", d.holder(keys...), field.Path)
	}
	return node.File.Name, at(node, err)
}

// unshared refuses an edit to a values file from which another release takes that value, unless it asks the same.
func (e *editor) unshared(d *declaration, node splice.Node, keys []string, field source.Field) error {
	for _, other := range e.declarations {
		if other != d && other.holder(keys...).Is(node) && !e.asks(other, field) &&
			!(e.isPin(keys) && e.asks(other, fieldOf(e.change, source.Version))) {
			return shared(node, api.Object{Kind: source.ReleaseKind, Name: other.name()})
		}
	}
	return nil
}

func (e *editor) asks(d *declaration, field source.Field) bool {
	return slices.ContainsFunc(e.changes, func(c source.Change) bool {
		return c.Action == api.SourceEdit && e.declares(d, c) && sameAsk(fieldOf(c, field.Path), field)
	})
}

var (
	pinPaths       = settings.PinPaths()
	followingPaths = slices.Concat(pinPaths, settings.AddressPaths())
)

func (e *editor) isPin(keys []string) bool {
	return fieldOf(e.change, source.Version).After != "" &&
		slices.ContainsFunc(pinPaths, func(pin []string) bool { return slices.Equal(pin, keys) })
}

// followed returns what a pin or an address becomes with the change's version and revision.
func (e *editor) followed(keys []string, value string, revision source.Field) (string, bool) {
	if last := keys[len(keys)-1]; last != "tag" && last != "image" {
		if revision.Path == nil {
			return value, true
		}
		host := func(v step.Value) string { return mesh.Suffixed("istiod", cmp.Or(text(v), mesh.Default)) + "." }
		if rest, ours := strings.CutPrefix(value, host(revision.Before)); ours {
			return host(revision.After) + rest, true
		}
		return value, true
	}
	version := fieldOf(e.change, source.Version)
	from, to := cmp.Or(text(version.Before), text(version.After)), text(version.After)
	if to == "" {
		return value, true
	}
	// A pin may be to another version than the chart's.
	pattern := regexp.MustCompile(`(` + regexp.QuoteMeta(from) + `|` + regexp.QuoteMeta(to) + `|1\.\d\d\.\d+)\b`)
	pattern.Longest()
	tagged, _, digest := strings.Cut(value, "@")
	start := strings.LastIndexAny(tagged, ":/") + 1
	pinned := pattern.FindString(tagged[start:])
	if pinned == "" || pinned == to {
		return value, pinned == to || !digest && !variable.MatchString(tagged[start:])
	}
	return value[:start] + strings.Replace(value[start:], pinned, to, 1), !digest
}

func stuckPin(place splice.Node) error {
	return refusal{
		fmt.Sprintf("%s pins an image by a digest or a variable", place),
		"write the new version there, or remove the pin, and run this again",
	}
}

// setValues makes the fields that lie below a root.
func (e *editor) setValues(d *declaration, root step.Path) error {
	for i, field := range e.change.Fields {
		if known(field) && len(field.Path) > len(root) && slices.Equal(field.Path[:len(root)], root) {
			var err error
			if e.placed[i], err = e.setValue(d, field.Path[len(root):], field); err != nil {
				return err
			}
		}
	}
	return nil
}

// follow moves a release's pins and addresses, unless the change sets them itself.
func (e *editor) follow(d *declaration, unseen *overlay.Overlay, root step.Path, revision source.Field) error {
	for _, keys := range followingPaths {
		held, path := d.holder(keys...), slices.Concat(root, keys)
		old := held.Text()
		if !held.Exists() && unseen != nil {
			held, old = d.elsewhere, unseen.Text(keys...)
		}
		value, ok := e.followed(keys, old, revision)
		switch {
		case fieldOf(e.change, path).Path != nil:
		case !ok:
			return stuckPin(held)
		case value != old:
			field := source.Field{Path: path, Before: step.ValueOf(old), After: step.ValueOf(value)}
			if _, err := e.setValue(d, keys, field); err != nil {
				return err
			}
		}
	}
	return nil
}
