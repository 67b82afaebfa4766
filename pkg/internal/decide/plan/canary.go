package plan

import (
	"fmt"
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/component"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/settings"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/step"
)

// Install is the new control plane, and the objects that its installer would apply.
type Install struct {
	step.Install
	Rendered []*unstructured.Unstructured
}

// Canary plans the install, unless that is nil, and then the move of the scope, unless that is the whole mesh.
func Canary(in Input, install *Install, options ForwardOptions) (*step.Plan, error) {
	return installAndMove(in, install, options, !options.Whole())
}

// Ahead plans a promote that is to follow an install.
func Ahead(in Input, install *Install, options ForwardOptions) (*step.Plan, error) {
	return installAndMove(in, install, options, true)
}

func installAndMove(in Input, install *Install, options ForwardOptions, moves bool) (*step.Plan, error) {
	if install != nil {
		var err error
		if in.Mesh, err = withInstalled(in, install.Rendered); err != nil {
			return nil, err
		}
		// The first release of a name counts, so tags that move right after the install pass to the new one.
		for _, helm := range install.Helm {
			planned := settings.Release{
				ReleaseName: helm.ReleaseName, Chart: helm.Chart, Version: helm.Version, Values: helm.Values,
			}
			in.Releases = slices.Concat(settings.Releases{&planned}, in.Releases)
		}
	}
	p := newPlanner(in)
	stage := p.stage("Install the new control plane")
	if install != nil {
		p.install(stage, install.Install, install.Rendered)
	}
	p.dropDefaultGuard(stage)
	p.addRoutes(stage)
	first := p.finish()
	if !moves {
		return first, nil
	}
	move, err := Forward(in, options)
	if err != nil {
		return nil, err
	}
	move.Stages = slices.Concat(first.Stages, move.Stages)
	move.LeftBehind = slices.Concat(first.LeftBehind, move.LeftBehind)
	move.Notes = slices.Concat(first.Notes, move.Notes)
	return move, nil
}

// withInstalled returns the mesh as the install will leave it.
func withInstalled(in Input, rendered []*unstructured.Unstructured) (*mesh.Mesh, error) {
	s := in.Mesh.Snapshot.Clone()
	for _, object := range rendered {
		target := step.RefOf(object)
		if r := snapshot.Lookup(target.Group, target.Kind); slices.Contains(snapshot.MeshResources(), r) &&
			target != defaultValidator {
			s.Put(r, step.Convert(object, r.New()))
		}
	}
	installed := in.Mesh.With(s)
	if revision := installed.Revision(in.Record.ToRevision); revision == nil || revision.Injector == nil {
		return nil, fmt.Errorf("the overlay gives revision %s no istiod or no injection webhook; "+
			"enable the pilot component, and leave operatorManageWebhooks off",
			in.Record.ToRevision)
	}
	return installed, nil
}

func (p *planner) install(stage *step.Stage, install step.Install, rendered []*unstructured.Unstructured) {
	if tag := p.Mesh.Tag(mesh.Default); (tag == nil || tag.Injector == nil) &&
		p.Mesh.Revision(p.from).Installer == mesh.InstallerIstioctl {
		// istioctl takes the default tag for the new revision unless a webhook carries that label already.
		p.create(stage, &admissionv1.MutatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{
			Name: defaultGuard.Name, Labels: map[string]string{"app": "sidecar-injector", mesh.TagLabel: mesh.Default},
		}}, "an empty stand-in that keeps istioctl from taking the default tag", false)
	}
	if tag := p.Mesh.Tag(mesh.Default); tag != nil {
		install.Risks = newPlanner(p.Input).retarget(tag)
	}
	description := fmt.Sprintf("Istio %s as revision %s: the control plane only", p.Record.To, p.to)
	if install.Remote {
		description = fmt.Sprintf("the webhooks, Service and reader rights of revision %s, whose istiod runs on %s",
			p.to,
			p.Mesh.Primary.Snapshot.Cluster)
	}
	if helm := p.Record.Helm; helm != nil {
		description += ", as Helm release " + helm.To.Name + " with the values of " + helm.From.Name
		if helm.Base.Name == "" {
			p.note("No Helm release owns Istio's CRDs, so they are not upgraded. Apply those of Istio %s first.",
				p.Record.To)
		} else {
			p.note("Release %s holds the CRDs, and is upgraded first unless it is at %s already.", helm.Base.Name,
				p.Record.To)
		}
	}
	added := stage.Add("install", api.Object{}, description, install)
	for _, object := range rendered {
		added.Objects = append(added.Objects, step.RefOf(object).Object)
	}
	added.Warning = component.SmallerAutoscaler(p.Record.Upgrade, p.Installed, rendered)
	p.note("Istio's CRDs are shared by all revisions. The install upgrades them, and rollback leaves them upgraded.")
}

var defaultGuard = step.Ref{
	Group:  admissionv1.GroupName,
	Object: api.Object{Kind: snapshot.MutatingWebhooks.Kind, Name: "meshupgrade-default-guard"},
}

func (p *planner) dropDefaultGuard(stage *step.Stage) {
	p.delete(stage, defaultGuard, "the stand-in is only needed during the install")
}
