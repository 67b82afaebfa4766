package checkout

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/source"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/text/splice"
)

// redirect has the HelmReleases that wait for one wait for another, as Flux would else hold them back for good.
func (e *editor) redirect(d *declaration, to string) error {
	for _, object := range filter(e.objects, isKind("HelmRelease")) {
		for _, item := range object.At("spec", "dependsOn").Items() {
			namespace := cmp.Or(item.At("namespace").Text(), namespaceOf(object), namespaceOf(d.object))
			if name := item.At("name"); isKind("HelmRelease")(d.object) && name.Text() == nameOf(d.object) &&
				cmp.Or(namespaceOf(d.object), namespace) == namespace {
				if to == "" {
					return fmt.Errorf("%s depends on it", item)
				}
				if err := name.Set(to); err != nil {
					return at(name, err)
				}
			}
		}
	}
	return nil
}

// redirectNeeds does the same in a helmfile, where a need is a name, after its namespace if it has one.
func (e *editor) redirectNeeds(d *declaration, to string) error {
	if e.change.Action == api.SourceAdd || d.object.Exists() {
		return nil
	}
	for _, other := range e.declarations {
		for _, need := range other.At("needs").Items() {
			if before, name := path.Split(need.Text()); name == d.name() &&
				(before == "" || d.isIn(path.Base(before))) {
				if err := need.Set(before + to); err != nil {
					return at(need, err)
				}
			}
		}
	}
	return nil
}

// add copies a declaration, and the OCIRepository that has its version, for the new revision.
func (e *editor) add(d *declaration) error {
	unseen, revision := e.unseen(d), revisions(fieldOf(e.change, source.Revision))[1]
	suffix := func(name splice.Node) error {
		return at(name, name.Set(strings.TrimSuffix(name.Text(), "-"+e.change.Installs)+"-"+revision))
	}
	if d.repository.Exists() {
		repository, err := d.repository.Copy()
		if err != nil {
			return at(d.repository, err)
		}
		if err := suffix(repository.At("metadata", "name")); err != nil {
			return err
		}
		e.index()
		found := e.declarationsOf(e.change)
		if len(found) != 1 {
			return fmt.Errorf("the name for a copy of %s is taken", d.repository)
		}
		d = found[0]
	}
	node, err := d.Copy()
	if err != nil {
		return at(d.Node, err)
	}
	if d.Is(d.object) {
		err = suffix(node.At("metadata", "name"))
	}
	if d.repository.Exists() {
		err = cmp.Or(err, suffix(node.At("spec", "chartRef", "name")))
	}
	e.index()
	if err != nil {
		return err
	}
	return e.setFields(e.declarations[slices.IndexFunc(e.declarations, func(d *declaration) bool {
		return d.Is(node)
	})], unseen)
}

func (e *editor) remove(d *declaration) error {
	heir := ""
	others := filter(e.declarations, func(o *declaration) bool { return o != d && o.chart == d.chart })
	if len(others) == 1 {
		heir = nameOf(others[0].object)
		if err := e.redirectNeeds(d, others[0].name()); err != nil {
			return err
		}
	}
	if err := e.redirect(d, heir); err != nil {
		return err
	}
	for i := range e.placed {
		e.placed[i] = d.File.Name
	}
	repository, file := identity(d.repository), d.repository.File
	used := slices.ContainsFunc(others, func(o *declaration) bool { return o.repository.Is(d.repository) })
	if err := e.delete(d.Node); err != nil || used {
		return err
	}
	e.index()
	for _, object := range e.objects {
		if object.File == file && identity(object) == repository {
			return e.delete(object)
		}
	}
	return nil
}

// delete removes a document or an item, and with a file's last document the file.
func (e *editor) delete(node splice.Node) error {
	if err := node.Delete(); err != nil || len(node.File.Documents()) > 0 {
		return at(node, err)
	}
	e.emptied[node.File] = true
	for _, k := range e.kustomizations {
		for _, item := range slices.Backward(k.At("resources").Items()) {
			if beside(item) != node.File.Name {
				continue
			}
			// Kustomize refuses a kustomization without any field.
			if len(item.Parent().Items()) == 1 {
				item = item.Parent()
				if err := item.Set([]any{}); err != nil {
					return at(item, err)
				}
			} else if err := item.Delete(); err != nil {
				return at(item, err)
			}
		}
	}
	return nil
}
