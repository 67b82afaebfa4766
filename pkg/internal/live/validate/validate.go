// Package validate has the target's own validator and CRDs judge the stored objects.
package validate

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/precheck"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/text/redact"
)

const (
	maxReasons     = 3
	maxReasonRunes = 300
	withheld       = "the reason is withheld, as it is about a value that may be a credential"
)

// Validator returns the reasons for which each object is refused.
type Validator func(context.Context, []*unstructured.Unstructured) ([][]string, error)

// Target remembers its answers, as the variants of a repository share most of their objects.
type Target struct {
	// Manifest returns objects among which are the CRDs. Validator may be nil.
	Manifest  func(context.Context) ([]*unstructured.Unstructured, error)
	Validator Validator

	schemas schemas
	reasons map[string][]string
}

// Refusals returns the Istio objects that the target refuses. It runs nothing if there are none.
func (t *Target) Refusals(ctx context.Context, s *snapshot.Snapshot) ([]precheck.Refusal, error) {
	objects, err := collect(s)
	if err != nil || len(objects) == 0 {
		return nil, err
	}
	if t.schemas == nil {
		manifest, err := t.Manifest(ctx)
		if err != nil {
			return nil, err
		}
		if t.schemas, err = readSchemas(manifest); err != nil {
			return nil, err
		}
		t.reasons = map[string][]string{}
	}
	fresh := map[string]stored{}
	for _, o := range objects {
		if _, known := t.reasons[o.text]; !known && t.schemas[o.kind.String()] != nil {
			fresh[o.text] = o
		}
	}
	if err := t.learn(ctx, slices.Collect(maps.Values(fresh))); err != nil {
		return nil, err
	}
	var refusals []precheck.Refusal
	for _, o := range objects {
		if reasons := t.reasons[o.text]; len(reasons) > 0 {
			refusals = append(refusals, precheck.Refusal{
				Object: o.kind.Ref(o.Object), Reasons: reasons, Stored: o.GetCreationTimestamp().Unix() > 0,
			})
		}
	}
	return refusals, nil
}

// learn judges the objects as they are. A reason can quote any value, so it is taken from a redacted copy instead.
func (t *Target) learn(ctx context.Context, objects []stored) error {
	verdicts, err := t.judge(ctx, objects, stored.whole)
	if err != nil {
		return err
	}
	var refused []stored
	for i, o := range objects {
		if len(verdicts[i]) > 0 {
			refused = append(refused, o)
		}
	}
	if verdicts, err = t.judge(ctx, refused, stored.redacted); err != nil {
		return err
	}
	for _, o := range objects {
		t.reasons[o.text] = nil
	}
	for i, o := range refused {
		if t.reasons[o.text] = printable(verdicts[i]); len(verdicts[i]) == 0 {
			t.reasons[o.text] = []string{withheld}
		}
	}
	return nil
}

func (t *Target) judge(ctx context.Context, objects []stored, form func(stored) ([]byte, error)) ([][]string, error) {
	verdicts := make([][]string, len(objects))
	var documents []*unstructured.Unstructured
	for i, o := range objects {
		data, err := form(o)
		if err != nil {
			return nil, fmt.Errorf("cannot write %s: %w", o.kind.Ref(o.Object), err)
		}
		schema := t.schemas[o.kind.String()]
		document, err := prepare(data, o.kind, schema.version)
		if err != nil {
			return nil, fmt.Errorf("cannot write %s: %w", o.kind.Ref(o.Object), err)
		}
		verdicts[i], documents = schema.judge(ctx, document), append(documents, document)
	}
	if t.Validator != nil && len(documents) > 0 {
		said, err := t.Validator(ctx, documents)
		if err != nil {
			return nil, err
		}
		for i, reasons := range said {
			verdicts[i] = append(verdicts[i], reasons...)
		}
	}
	for i := range verdicts {
		verdicts[i] = slices.DeleteFunc(verdicts[i], hasPlaceholder)
	}
	return verdicts, ctx.Err()
}

func printable(reasons []string) (short []string) {
	reasons = slices.Compact(slices.Sorted(slices.Values(reasons)))
	for _, reason := range reasons[:min(len(reasons), maxReasons)] {
		runes := []rune(strings.Join(strings.Fields(redact.Text(reason)), " "))
		if len(runes) > maxReasonRunes {
			runes = append(runes[:maxReasonRunes], []rune("...")...)
		}
		short = append(short, string(runes))
	}
	if more := len(reasons) - len(short); more > 0 {
		short = append(short, fmt.Sprintf("and %d more", more))
	}
	return short
}
