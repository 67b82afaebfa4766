package step

import (
	"cmp"
	"encoding/json"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utiljson "k8s.io/apimachinery/pkg/util/json"
)

// Value is a field's content as canonical JSON, or "" where the field is absent.
type Value string

// ValueOf encodes anything that JSON can hold. Nil gives the absent value.
func ValueOf[T any](content T) Value {
	var value Value
	if encoded, err := json.Marshal(content); err != nil || value.UnmarshalJSON(encoded) != nil {
		return ""
	}
	return value
}

// MarshalJSON writes the content itself, and null for an absent field.
func (v Value) MarshalJSON() ([]byte, error) {
	if v == "" {
		return []byte("null"), nil
	}
	return []byte(v), nil
}

// UnmarshalJSON sorts keys and drops spaces, so that equal content gives equal values.
func (v *Value) UnmarshalJSON(data []byte) error {
	var content any
	if err := json.Unmarshal(data, &content); err != nil || content == nil {
		*v = ""
		return err
	}
	canonical, err := json.Marshal(content)
	*v = Value(canonical)
	return err
}

// Shown gives the value for a message.
func (v Value) Shown() string { return cmp.Or(string(v), "unset") }

// Convert copies between two forms of the same object. Both came from JSON, so it cannot fail.
func Convert[From, To any](from From, to To) To {
	encoded, err := json.Marshal(from)
	if err == nil {
		err = utiljson.Unmarshal(encoded, to)
	}
	if err != nil {
		panic(fmt.Sprintf("converting %T to %T: %v", from, to, err))
	}
	return to
}

// ContentOf gives an object as plain JSON values.
func ContentOf(object metav1.Object) map[string]any { return *Convert(object, &map[string]any{}) }
