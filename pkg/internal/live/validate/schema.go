package validate

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"

	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	structural "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/cel"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/listtype"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/validation"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	celconfig "k8s.io/apiserver/pkg/apis/cel"
)

// schemas are by the name of their CRD.
type schemas map[string]*schema

// schema judges as the API server does when an object is created.
type schema struct {
	version   string
	structure *structural.Structural
	openAPI   validation.SchemaValidator
	// rules compiles them only for the kinds that are in use.
	rules func() *cel.Validator
}

// IsCRD reports whether an object defines one of Istio's kinds.
func IsCRD(object *unstructured.Unstructured) bool {
	return object.GetKind() == "CustomResourceDefinition" && strings.HasSuffix(object.GetName(), ".istio.io")
}

func readSchemas(manifest []*unstructured.Unstructured) (schemas, error) {
	all := schemas{}
	for _, object := range manifest {
		if !IsCRD(object) {
			continue
		}
		read, err := readSchema(object)
		if err != nil {
			return nil, fmt.Errorf("cannot read the target's CRD %s: %w", object.GetName(), err)
		}
		all[object.GetName()] = read
	}
	if len(all) == 0 {
		return nil, errors.New("the target's manifest holds none of Istio's CRDs")
	}
	return all, nil
}

// readSchema takes the stored version. All versions of an Istio kind have one schema.
func readSchema(object *unstructured.Unstructured) (*schema, error) {
	var crd apiextensionsv1.CustomResourceDefinition
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &crd); err != nil {
		return nil, err
	}
	i := slices.IndexFunc(crd.Spec.Versions, func(v apiextensionsv1.CustomResourceDefinitionVersion) bool {
		return v.Storage && v.Schema != nil && v.Schema.OpenAPIV3Schema != nil
	})
	if i < 0 {
		return nil, errors.New("it has no schema")
	}
	var props apiextensions.JSONSchemaProps
	err := apiextensionsv1.Convert_v1_JSONSchemaProps_To_apiextensions_JSONSchemaProps(
		crd.Spec.Versions[i].Schema.OpenAPIV3Schema, &props, nil)
	if err != nil {
		return nil, err
	}
	s := &schema{version: crd.Spec.Versions[i].Name}
	if s.structure, err = structural.NewStructural(&props); err != nil {
		return nil, err
	}
	s.rules = sync.OnceValue(func() *cel.Validator {
		return cel.NewValidator(s.structure, true, celconfig.PerCallLimit)
	})
	s.openAPI, _, err = validation.NewSchemaValidator(&props)
	return s, err
}

func (s *schema) judge(ctx context.Context, document *unstructured.Unstructured) (reasons []string) {
	object := document.DeepCopy().Object
	asWritten(object, s.structure)
	faults := append(validation.ValidateCustomResource(nil, object, s.openAPI),
		listtype.ValidateListSetsAndMaps(nil, s.structure, object)...)
	if len(faults) == 0 {
		faults, _ = s.rules().Validate(ctx, nil, s.structure, object, nil, celconfig.RuntimeCELCostBudget)
	}
	for _, fault := range faults {
		value, _ := fault.BadValue.(string)
		// A missing key may have been written with an empty value, as in group: "", which protobuf drops.
		if hasPlaceholder(value) || strings.Contains(fault.Detail, "no such key") {
			continue
		}
		detail := strings.TrimPrefix(fault.Detail, fault.Field+" in body ")
		if detail == "" {
			detail = strings.ToLower(fault.Type.String())
		}
		reasons = append(reasons, fmt.Sprintf("its CRD says of %s: %s", fault.Field, detail))
	}
	return reasons
}

// asWritten undoes what the way through protobuf does: it drops zeros, and writes 64-bit numbers as text.
func asWritten(node any, s *structural.Structural) any {
	switch value := node.(type) {
	case string:
		if number, err := strconv.ParseInt(value, 10, 64); err == nil && s.Type == "integer" {
			return number
		}
	case []any:
		for i := range value {
			if s.Items != nil {
				value[i] = asWritten(value[i], s.Items)
			}
		}
	case map[string]any:
		for name, property := range s.Properties {
			if child, set := value[name]; set {
				value[name] = asWritten(child, &property)
			} else if property.Type == "integer" && s.ValueValidation != nil &&
				slices.Contains(s.ValueValidation.Required, name) {
				value[name] = int64(0)
			}
		}
	}
	return node
}
