package cmd

import (
	"encoding/json"
	"reflect"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
)

// documents are the types of -o json, and the kinds that each is printed as.
var documents = []struct {
	reflect.Type
	kinds []string
}{
	{reflect.TypeFor[api.StatusReport](), []string{"StatusReport"}},
	{reflect.TypeFor[api.PrecheckReport](), []string{"PrecheckReport"}},
	{reflect.TypeFor[api.AdviceReport](), []string{"AdviceReport"}},
	{reflect.TypeFor[api.ProxyDiffReport](), []string{"ProxyDiffReport"}},
	{reflect.TypeFor[api.RunReport](), []string{"CanaryReport", "PromoteReport", "RollbackReport", "FinalizeReport"}},
	{reflect.TypeFor[api.ClustersReport](), []string{"ClustersReport"}},
	{reflect.TypeFor[api.RulesReport](), []string{"RulesReport"}},
	{reflect.TypeFor[api.VersionReport](), []string{"VersionReport"}},
}

// sharedTypes are defined once, and referred to.
var sharedTypes = []reflect.Type{
	reflect.TypeFor[api.Problem](), reflect.TypeFor[api.Plan](), reflect.TypeFor[api.PrecheckReport](),
	reflect.TypeFor[api.ProxyDiffReport](), reflect.TypeFor[api.SourceChange](), reflect.TypeFor[api.Checkout](),
	reflect.TypeFor[api.Advice](), reflect.TypeFor[api.Release](),
	reflect.TypeFor[api.StatusReport](), reflect.TypeFor[api.AdviceReport](), reflect.TypeFor[api.RunReport](),
}

func enum[T ~string](values ...T) *jsonschema.Schema {
	schema := &jsonschema.Schema{Type: "string"}
	for _, value := range values {
		schema.Enum = append(schema.Enum, value)
	}
	return schema
}

func refTo(t reflect.Type) *jsonschema.Schema { return &jsonschema.Schema{Ref: "#/$defs/" + t.Name()} }

func schemaOf(t *testing.T, of reflect.Type) *jsonschema.Schema {
	t.Helper()
	known := map[reflect.Type]*jsonschema.Schema{
		reflect.TypeFor[api.Severity](): enum(api.SeverityBlocker, api.SeverityWarning, api.SeverityNote,
			api.SeverityUnknown),
		reflect.TypeFor[api.SourceAction](): enum(api.SourceEdit, api.SourceAdd, api.SourceRemove),
		reflect.TypeFor[json.RawMessage]():  {},
		reflect.TypeFor[api.Blocks]():       enum(api.BlocksInstall, api.BlocksMove),
		reflect.TypeFor[api.Verdict](): enum(api.VerdictPass, api.VerdictWarn, api.VerdictUnknown,
			api.VerdictBlocked),
		reflect.TypeFor[api.Support](): enum(api.Supported, api.SupportEnding, api.SupportEnded, api.SupportUnknown),
		reflect.TypeFor[api.Risk]():    enum(api.RiskHigh, api.RiskMedium, api.RiskLow),
		reflect.TypeFor[api.Applies](): enum(api.AppliesYes, api.AppliesPartly, api.AppliesNo,
			api.AppliesUndetermined),
		reflect.TypeFor[api.ClusterRole](): enum(api.RolePrimary, api.RoleRemote),
		reflect.TypeFor[api.ClusterState](): enum(api.ClusterReported, api.ClusterUnknown, api.ClusterFailed,
			api.ClusterNotBegun, api.ClusterNotConcerned),
		reflect.TypeFor[api.GateResult](): enum(api.GatePassed, api.GateFailed, api.GateInconclusive, api.GateUnknown),
		reflect.TypeFor[api.Outcome](): enum(api.OutcomeDone, api.OutcomeUnchanged, api.OutcomePlanned,
			api.OutcomeBlocked,
			api.OutcomeGateFailed, api.OutcomeNeedsPerson, api.OutcomeInterrupted, api.OutcomeFailed),
		reflect.TypeFor[api.Phase](): enum(api.PhaseNone, api.PhaseInstalling, api.PhaseCanary, api.PhasePromoting,
			api.PhasePromoted,
			api.PhaseRollingBack, api.PhaseRolledBack, api.PhaseFinalizing, api.PhaseFinalized),
	}
	for _, shared := range sharedTypes {
		if shared != of {
			known[shared] = refTo(shared)
		}
	}
	schema, err := jsonschema.ForType(of, &jsonschema.ForOptions{TypeSchemas: known})
	if err != nil {
		t.Fatal(err)
	}
	allowNewFields(schema)
	return schema
}

// allowNewFields lets a later release's output pass this release's schema.
func allowNewFields(schema *jsonschema.Schema) {
	if schema == nil {
		return
	}
	if schema.Ref != "" {
		schema.Types = nil // A pointer to a shared type would otherwise be nothing but null.
	}
	if schema.Properties != nil {
		schema.AdditionalProperties = nil
	}
	allowNewFields(schema.Items)
	for _, property := range schema.Properties {
		allowNewFields(property)
	}
}

func TestDocsOfTheJSON(t *testing.T) {
	root := &jsonschema.Schema{
		Schema: "https://json-schema.org/draft/2020-12/schema", Title: "Output of kubectl meshupgrade -o json",
		Defs: map[string]*jsonschema.Schema{},
	}
	for _, shared := range sharedTypes {
		root.Defs[shared.Name()] = schemaOf(t, shared)
	}
	for _, document := range documents {
		schema := schemaOf(t, document.Type)
		schema.Properties["apiVersion"], schema.Properties["kind"] = enum(api.Version), enum(document.kinds...)
		root.Defs[document.Name()], root.OneOf = schema, append(root.OneOf, refTo(document.Type))
	}
	text, err := json.MarshalIndent(root, "", " ")
	if err != nil {
		t.Fatal(err)
	}
	generated(t, "schema.json", string(text)+"\n")
}
