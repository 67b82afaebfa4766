package precheck

import (
	"fmt"
	"slices"
	"strings"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
)

const (
	istioctlRule        = "istioctl-precheck"
	istioctlSkippedRule = "istioctl-skipped"
)

// IstioctlMessage is one item that istioctl x precheck -o json prints.
type IstioctlMessage struct {
	Code    string `json:"code"`
	Level   string `json:"level"`
	Origin  string `json:"origin"`
	Message string `json:"message"`
}

// LacksInstallRight reports whether the message is about a right that only an install needs.
func (m IstioctlMessage) LacksInstallRight() bool { return m.Code == "IST0141" }

// IstioctlFindings turns istioctl's messages into findings, one for each distinct message.
func IstioctlFindings(messages []IstioctlMessage) []api.Finding {
	var findings []api.Finding
	for _, message := range messages {
		f := api.Finding{
			Rule: istioctlRule, Severity: api.SeverityWarning, Objects: []api.Object{},
			Summary: fmt.Sprintf("istioctl reports %s: %s", message.Code, message.Message),
			Fix: fmt.Sprintf("See https://istio.io/latest/docs/reference/config/analysis/%s/",
				strings.ToLower(message.Code)),
		}
		switch strings.ToLower(message.Level) {
		case "error":
			f.Severity, f.Blocks = api.SeverityBlocker, api.BlocksInstall
		case "info":
			f.Severity = api.SeverityNote
		}
		i := slices.IndexFunc(findings, func(other api.Finding) bool {
			return other.Summary == f.Summary && other.Severity == f.Severity
		})
		if i < 0 {
			i, findings = len(findings), append(findings, f)
		}
		if object, ok := originObject(message.Origin); ok && !slices.Contains(findings[i].Objects, object) {
			findings[i].Objects = append(findings[i].Objects, object)
		}
	}
	return findings
}

// originObject reads "Kind namespace/name" and "Kind name". The cluster as a whole is no object.
func originObject(origin string) (api.Object, bool) {
	words := strings.Fields(origin)
	if len(words) != 2 {
		return api.Object{}, false
	}
	if namespace, name, namespaced := strings.Cut(words[1], "/"); namespaced {
		return api.Object{Kind: words[0], Namespace: namespace, Name: name}, true
	}
	return api.Object{Kind: words[0], Name: words[1]}, true
}

// IstioctlSkipped notes that istioctl's own precheck was not run, as the target's is too old or not at hand.
func IstioctlSkipped(to release.Version) api.Finding {
	reason := "is not at hand"
	fix := "To include it, pass the target version's istioctl with --istioctl, or add --download-istioctl."
	if !to.Has(release.PrecheckOutputFlag) {
		reason, fix = "cannot give its findings as JSON", "Run it yourself: istioctl x precheck"
	}
	return api.Finding{
		Rule: istioctlSkippedRule, Severity: api.SeverityNote, Objects: []api.Object{},
		Summary: fmt.Sprintf("istioctl's own precheck was not run: istioctl %s %s.", to, reason), Fix: fix,
	}
}

// IstioctlFailed reports that istioctl's own precheck gave no answer.
func IstioctlFailed(err error) api.Finding {
	return api.Finding{
		Rule: istioctlRule, Severity: api.SeverityUnknown, CouldBe: api.SeverityBlocker, Blocks: api.BlocksInstall,
		Objects: []api.Object{},
		Summary: fmt.Sprintf("istioctl's own precheck failed: %s.", strings.TrimSuffix(err.Error(), ".")),
		Fix:     "Fix the cause, or go without that check by passing --skip-istioctl.",
	}
}
