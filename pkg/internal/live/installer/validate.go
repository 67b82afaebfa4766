package installer

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/step"
)

// refusedObject begins one of the errors of istioctl validate.
var refusedObject = regexp.MustCompile(`(?m)^\s*\* \w+/[^/\s]*/object-(\d+): `)

// Validate returns the reasons for which Istio's validator refuses each object. They can quote its values.
func (i *Istioctl) Validate(ctx context.Context, objects []*unstructured.Unstructured) ([][]string, error) {
	var input, stderr bytes.Buffer
	for n, object := range objects {
		// A number tells whose error it is, whatever the names hold.
		numbered := object.DeepCopy()
		numbered.SetName(fmt.Sprint("object-", n))
		data, err := numbered.MarshalJSON()
		if err != nil {
			return nil, err
		}
		fmt.Fprintf(&input, "---\n%s\n", data)
	}
	_, err := runProgram(ctx, nil, program{
		name: "istioctl validate", path: i.path, args: []string{"validate", "--filename=-"},
		stdin: input.Bytes(), stderr: &stderr,
	})
	if err == nil || ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	// Warnings come before the errors, in the same form.
	_, said, _ := strings.Cut("\n"+stderr.String(), "\nError: ")
	starts := refusedObject.FindAllStringSubmatch(said, -1)
	if len(starts) == 0 || strings.Contains(said, "* failed to decode file") {
		return nil, errors.New("istioctl validate failed before it had judged all objects; " +
			"what it printed is withheld, as that can quote them")
	}
	reasons := make([][]string, len(objects))
	for k, reason := range refusedObject.Split(said, -1)[1:] {
		if n, err := strconv.Atoi(starts[k][1]); err == nil && n < len(objects) {
			reasons[n] = append(reasons[n], strings.TrimSpace(reason))
		}
	}
	return reasons, nil
}

// Base returns what istioctl installs for all revisions, the CRDs among it. It asks no cluster.
func (i *Istioctl) Base(ctx context.Context) ([]*unstructured.Unstructured, error) {
	output, err := runProgram(ctx, nil, program{name: "istioctl manifest generate", path: i.path, args: []string{
		"manifest", "generate", "--set=profile=empty", "--set=components.base.enabled=true",
	}})
	if err != nil {
		return nil, err
	}
	return parseManifest(output)
}

// Base returns what the base chart installs, the CRDs among it.
func (h *Helm) Base(ctx context.Context, version release.Version) ([]*unstructured.Unstructured, error) {
	base := step.Helm{Chart: "base", Version: version}
	base.Name, base.Namespace = "istio-base", "istio-system"
	return h.template(ctx, base)
}
